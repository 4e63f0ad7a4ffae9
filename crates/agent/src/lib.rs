//! Makes one host match its bundle.
