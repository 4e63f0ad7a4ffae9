//! Tests on a real control plane and real hosts. They are one binary, so that they link once.

mod accidents;
mod bad_input;
mod claims;
mod credentials;
mod evidence;
mod groups;
mod install;
mod leaving;
mod logins;
mod other_ways_in;
mod proxy;
mod support;
mod the_lab;
mod trust;
