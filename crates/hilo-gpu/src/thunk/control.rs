//! Loops and branches, whose decisions the host reads from the device.

use hilo_runtime::RunError;
use hilo_runtime::internal::Participant;

use super::{BufferAllocations, BufferSlice, Execution, SequentialThunk, Thunk, ThunkKind, require};
use crate::{Gpu, GpuError, GpuStream};

/// Waits for a `pred` or an `s32`, and gives its bits.
fn read(execution: &Execution<'_>, buffers: &BufferAllocations<'_>, scalar: BufferSlice) -> Result<u32, GpuError> {
    let mut bytes = [0; 4];
    execution.stream().download(buffers, scalar, &mut bytes[..scalar.size()])?;
    Ok(u32::from_le_bytes(bytes))
}

enum Trips {
    Counted(u64),
    Tested { condition: SequentialThunk, predicate: BufferSlice },
}

/// Allocations of one size that trade memory after each trip: each takes the next one's, and the last the first's.
pub(crate) struct Rotation {
    pub allocations: Vec<usize>,
    /// Whether the last holds nothing between trips.
    pub has_spare: bool,
}

/// Repeats a sequence.
pub struct WhileThunk {
    name: String,
    trips: Trips,
    body: SequentialThunk,
    pub(crate) rotations: Vec<Rotation>,
}

impl WhileThunk {
    /// A loop that goes on while `condition` leaves a true `pred` in `predicate`.
    pub fn new(
        name: impl Into<String>,
        condition: SequentialThunk,
        predicate: BufferSlice,
        body: SequentialThunk,
    ) -> Result<Self, GpuError> {
        let name = name.into();
        require(predicate.size() == 1, &name, "a loop's predicate takes one byte")?;
        Ok(Self { name, trips: Trips::Tested { condition, predicate }, body, rotations: Vec::new() })
    }

    /// A loop of a known number of trips, for which the host never waits.
    pub fn counted(name: impl Into<String>, trips: u64, body: SequentialThunk) -> Self {
        Self { name: name.into(), trips: Trips::Counted(trips), body, rotations: Vec::new() }
    }
}

impl Thunk for WhileThunk {
    fn kind(&self) -> ThunkKind {
        ThunkKind::While
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn initialize(&self, gpu: &'static Gpu) -> Result<(), RunError> {
        self.children().into_iter().try_for_each(|child| child.initialize(gpu))
    }

    fn execute(&self, execution: &Execution<'_>, buffers: &BufferAllocations<'_>) -> Result<(), RunError> {
        let (mut turned, mut trips, participant) = (buffers.clone(), 0, Participant::of(execution.options()));
        while match &self.trips {
            Trips::Counted(count) => trips < *count,
            Trips::Tested { condition, predicate } => {
                condition.execute(execution, &turned)?;
                read(execution, &turned, *predicate)? != 0
            }
        } {
            participant.map_or(Ok(()), Participant::check)?;
            self.body.execute(execution, &turned)?;
            for pair in self.rotations.iter().flat_map(|rotation| rotation.allocations.windows(2)) {
                turned.ranges.swap(pair[0], pair[1]);
            }
            trips += 1;
        }
        for rotation in &self.rotations {
            rotation.move_home(execution.stream(), &turned, buffers)?;
        }
        execution.count("trips", trips);
        Ok(())
    }

    fn children(&self) -> Vec<&dyn Thunk> {
        match &self.trips {
            Trips::Counted(_) => vec![&self.body],
            Trips::Tested { condition, .. } => vec![condition, &self.body],
        }
    }
}

impl Rotation {
    /// Moves each carry from where the loop has left it to where its allocation is outside the loop.
    fn move_home(
        &self,
        stream: &GpuStream,
        turned: &BufferAllocations<'_>,
        homes: &BufferAllocations<'_>,
    ) -> Result<(), GpuError> {
        let carries = &self.allocations[..self.allocations.len() - usize::from(self.has_spare)];
        let size = homes.ranges[self.allocations[0]].1;
        let mut moves: Vec<(u64, u64)> = carries.iter().map(|&at| (turned.ranges[at].0, homes.ranges[at].0)).collect();
        moves.retain(|(from, to)| from != to);
        let mut aside = None;
        while !moves.is_empty() {
            if let Some(at) = moves.iter().position(|&(_, to)| moves.iter().all(|&(from, _)| from != to)) {
                let (from, to) = moves.swap_remove(at);
                stream.raw.copy(to, from, size)?;
            } else {
                // The moves that are left form cycles, and one is broken by setting a carry aside.
                let block = match &aside {
                    Some(block) => block,
                    None => &*aside.insert(stream.gpu().allocate(size)?),
                };
                stream.raw.copy(block.address(), moves[0].0, size)?;
                moves[0].0 = block.address();
            }
        }
        aside.map_or(Ok(()), |_block| stream.raw.synchronize())
    }
}

/// Runs one of several sequences.
pub struct ConditionalThunk {
    name: String,
    selector: BufferSlice,
    branches: Vec<SequentialThunk>,
}

impl ConditionalThunk {
    /// A selector of one byte is a `pred`, and true picks the first branch. One of four bytes is an `s32`, and if
    /// that is out of range it picks the last.
    pub fn new(
        name: impl Into<String>,
        selector: BufferSlice,
        branches: Vec<SequentialThunk>,
    ) -> Result<Self, GpuError> {
        let name = name.into();
        require(matches!(selector.size(), 1 | 4), &name, "a selector takes one byte or four")?;
        require(!branches.is_empty(), &name, "a conditional needs a branch")?;
        Ok(Self { name, selector, branches })
    }
}

impl Thunk for ConditionalThunk {
    fn kind(&self) -> ThunkKind {
        ThunkKind::Conditional
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn initialize(&self, gpu: &'static Gpu) -> Result<(), RunError> {
        self.branches.iter().try_for_each(|branch| branch.initialize(gpu))
    }

    fn execute(&self, execution: &Execution<'_>, buffers: &BufferAllocations<'_>) -> Result<(), RunError> {
        let bits = read(execution, buffers, self.selector)?;
        let index = if self.selector.size() == 1 { usize::from(bits == 0) } else { bits as usize };
        self.branches[index.min(self.branches.len() - 1)].execute(execution, buffers)
    }

    fn children(&self) -> Vec<&dyn Thunk> {
        self.branches.iter().map(|branch| branch as &dyn Thunk).collect()
    }
}
