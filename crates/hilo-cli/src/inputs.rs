//! Matches the arrays of an `.npz` file to a module's parameters.

use std::path::Path;

use hilo_cli::internal::npz::{Archive, NpzError};
use hilo_service::{Buffer, GroupExecutable};

use crate::devices;
use crate::error::Error;

/// Reads `arg0`, `arg1` and so on. Other names are ignored, so a file may hold expected results too.
pub fn parse(path: &Path, file: &[u8], executable: &GroupExecutable) -> Result<Vec<Buffer>, Error> {
    let archive = Archive::parse(file).map_err(|cause| Error::Archive { path: path.to_owned(), cause })?;
    let shapes = devices::input_shapes(executable);
    let numbers: Vec<usize> = archive.names().filter_map(|name| name.strip_prefix("arg")?.parse().ok()).collect();

    let read = |(index, shape)| {
        let name = format!("arg{index}");
        let found = match archive.read(&name, shape) {
            Ok(buffer) => return Ok(buffer),
            Err(NpzError::Mismatch { found }) => format!("{name} is {found}"),
            Err(NpzError::Missing) => {
                format!("there is no {name} (the module takes {} arrays; {})", shapes.len(), holdings(&archive))
            }
            Err(cause) => return Err(Error::Array { path: path.to_owned(), name, cause: cause.into() }),
        };
        let parameter = devices::input_name(executable, index);
        Err(Error::Input { path: path.to_owned(), parameter, expected: shape.to_string(), found })
    };
    let buffers = shapes.iter().enumerate().map(read).collect::<Result<_, _>>()?;

    match numbers.iter().filter(|&&number| number >= shapes.len()).min() {
        Some(extra) => {
            let (expected, found, extra) = (shapes.len(), numbers.len(), format!("arg{extra}"));
            Err(Error::ExtraInput { path: path.to_owned(), expected, found, extra })
        }
        None => Ok(buffers),
    }
}

fn holdings(archive: &Archive<'_>) -> String {
    const SHOWN: usize = 6;
    let names: Vec<_> = archive.names().collect();
    let more = if names.len() > SHOWN { " and more" } else { "" };
    format!("the file holds {}: {:?}{more}", names.len(), &names[..names.len().min(SHOWN)])
}
