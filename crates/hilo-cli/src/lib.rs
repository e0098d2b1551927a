//! The parts of the `hilo` command that tests and fuzzers call. This is not a stable interface.
//!
//! ```
//! use hilo_cli::internal::npz::{self, Archive};
//! use hilo_service::Buffer;
//!
//! // What `hilo run --inputs` reads.
//! let (array, mut file) = (Buffer::from_slice(&[2], &[1.5f32, 2.5])?, Vec::new());
//! npz::write(&mut file, "arg", std::slice::from_ref(&array))?;
//! assert_eq!(Archive::parse(&file)?.read("arg0", array.shape())?.as_slice::<f32>()?, [1.5, 2.5]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod npz;

/// For Hilo's other crates only; nothing here is stable.
#[doc(hidden)]
pub mod internal {
    pub mod npz {
        pub use crate::npz::*;
    }
}
