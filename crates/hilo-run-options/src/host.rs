//! The host's end of `infeed`, `outfeed`, and of `send` and `recv` with `is_host_transfer=true`.

use std::sync::atomic::{AtomicBool, Ordering};

/// Any error that a callback returns. The run ends with it, on every device.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// Callbacks that move data between a running module and the host.
///
/// Each runs on the thread of the device that asks, so those of several devices may run at once, and it may block.
/// Arrays are row-major bytes, in the order of a depth-first walk of the instruction's data. Those to be filled have
/// the right sizes and start as zeros. A method that is not implemented fails the run.
pub trait HostTransfers: Send + Sync {
    /// Fills the arrays of an `infeed`.
    fn infeed(&self, _transfer: &Transfer<'_>, _arrays: &mut [&mut [u8]]) -> Result<(), HostError> {
        Err(UNSERVED.into())
    }

    /// Takes the arrays of an `outfeed`.
    fn outfeed(&self, _transfer: &Transfer<'_>, _arrays: &[&[u8]]) -> Result<(), HostError> {
        Err(UNSERVED.into())
    }

    /// Takes the arrays of a `send` to the host.
    fn send(&self, _transfer: &Transfer<'_>, _channel: u64, _arrays: &[&[u8]]) -> Result<(), HostError> {
        Err(UNSERVED.into())
    }

    /// Fills the arrays of a `recv` from the host, when the module reaches its `recv-done`.
    fn recv(&self, _transfer: &Transfer<'_>, _channel: u64, _arrays: &mut [&mut [u8]]) -> Result<(), HostError> {
        Err(UNSERVED.into())
    }
}

const UNSERVED: &str = "the run's options have no host callback for it";

/// Who is asking for a transfer.
#[derive(Debug)]
pub struct Transfer<'a> {
    device_ordinal: usize,
    replica: usize,
    partition: usize,
    stop: &'a AtomicBool,
}

/// A device's request, in a run that sets `stop` when it ends early.
pub fn transfer(device_ordinal: usize, replica: usize, partition: usize, stop: &AtomicBool) -> Transfer<'_> {
    Transfer { device_ordinal, replica, partition, stop }
}

impl Transfer<'_> {
    /// The device.
    pub fn device_ordinal(&self) -> usize {
        self.device_ordinal
    }

    /// The replica that the device runs.
    pub fn replica(&self) -> usize {
        self.replica
    }

    /// The partition, or the member of a module group, that the device runs.
    pub fn partition(&self) -> usize {
        self.partition
    }

    /// Whether the run has failed, timed out or been cancelled. It cannot end until its callbacks return, so one that
    /// blocks should ask from time to time.
    pub fn is_run_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
