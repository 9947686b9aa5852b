//! The user's SQL: read far enough to keep each piece in its place, and otherwise left as it is.

mod fragment;
mod lexer;
mod name;

pub use fragment::Fragment;
pub use lexer::Syntax;
pub use name::{TableName, identifier};
