//! Saves files so that each is either complete or as it was.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use hilo_cli::internal::npz;
use hilo_service::Buffer;

use crate::error::Error;

pub fn save(path: &Path, results: &[Buffer]) -> Result<(), Error> {
    save_with(path, |out| npz::write(out, "out", results))
}

pub fn save_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let buffered = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    replace(path, buffered).map_err(|cause| Error::Write { path: path.to_owned(), cause })
}

/// Saves the bytes, or with no path prints them.
pub fn save_or_print(path: Option<&Path>, bytes: &[u8]) -> Result<(), Error> {
    match path {
        Some(path) => save_with(path, |out| out.write_all(bytes)),
        None => Ok(io::stdout().lock().write_all(bytes)?),
    }
}

/// Writes a file beside `path`, then renames it over `path`.
fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A pipe or a device cannot be replaced.
        return write(&File::create(path)?);
    }
    // A link stays a link, and its target is replaced.
    let path = if existing.is_some() { &fs::canonicalize(path)? } else { path };
    let nanos = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().subsec_nanos();
    let temporary = path.with_file_name(format!(".hilo-{}-{nanos}.tmp", std::process::id()));
    let file = File::create_new(&temporary)?;
    existing
        .map_or(Ok(()), |metadata| file.set_permissions(metadata.permissions()))
        .and_then(|()| write(&file))
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = std::env::temp_dir().join(format!("hilo-output-test-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        let path = folder.join("out.npz");
        replace(&path, |mut file| file.write_all(b"old")).unwrap();
        replace(&path, |mut file| file.write_all(b"half").and(Err(io::Error::other("disk full")))).unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        fs::remove_dir_all(folder).unwrap();
    }
}
