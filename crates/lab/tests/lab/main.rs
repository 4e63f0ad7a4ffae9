//! Tests on a real control plane and real hosts. They are one binary, so that they link once.

mod the_lab;
