//! What a batch does to rows, seen through `kubectl-tb` on real servers.

mod kit;
