//! The one path resolver, for the file tools and the command supervisor alike. It trusts the
//! policy and the root descriptors, and nothing that it finds in the workspace.
//!
//! Only [`Boundary`] can make a [`Place`] or a [`Folder`], so holding one proves that the path
//! lies in a root and is not denied. [`Guard`] then says whether it may be changed.

mod boundary;
mod case;
mod guard;
mod place;

pub use boundary::{Boundary, Follow, Stop};
pub use case::starts_with;
pub use guard::{Guard, Judged, Refusal, TEMPORARY_PREFIX, Turn};
pub use place::{Folder, Place, own_path};
