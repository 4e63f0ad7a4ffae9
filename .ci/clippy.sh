#!/bin/sh
# Cargo's RUSTC_WORKSPACE_WRAPPER: compiles one of our own crates with clippy, and fails on any warning.
exec clippy-driver "$@" --deny warnings
