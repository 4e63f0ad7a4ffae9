//! Resource types, the bundle format and well-known names.
