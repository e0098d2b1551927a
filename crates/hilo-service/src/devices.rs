//! Starts the devices of a run, and gathers what they give.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

use hilo_run_options::{ExecutableRunOptions, GpuOptions};
use hilo_runtime::internal::{Participant, Run, join_run, on_device_threads, run_error};
use hilo_runtime::{Argument, Buffer, RunError};

use crate::communication::Communication;
use crate::{Executable, default_thread_count};

/// Spreads the seeds of the devices, so that none repeats another's under a nearby seed.
const SEED_STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Runs every device, each with its own list of arguments. Device `i` runs `executables[i % executables.len()]`.
pub(crate) fn run_all<'a>(
    communication: &Communication,
    executables: &[Executable],
    arguments: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<Argument<'a>>>>,
    options: &ExecutableRunOptions,
) -> Result<Vec<Vec<Buffer>>, RunError> {
    let lists = arguments.into_iter().map(|list| list.into_iter().map(Into::into).collect());
    run_lists(communication, executables, lists.collect(), options)
}

fn run_lists(
    communication: &Communication,
    executables: &[Executable],
    lists: Vec<Vec<Argument<'_>>>,
    options: &ExecutableRunOptions,
) -> Result<Vec<Vec<Buffer>>, RunError> {
    let (devices, given) = (communication.topology.devices(), lists.len());
    if given != devices {
        return Err(run_error::devices(format!("the run has {devices} devices, but {given} lists of arguments")));
    }
    let ids = device_ids(communication, options)?;
    let ordinals = ids.into_iter().map(|id| local_ordinal(id, options)).collect::<Result<Vec<_>, _>>()?;
    let run = Arc::new(Run::new(communication.topology, ordinals.clone(), communication.routes.clone()));
    run.watch(options);

    // The devices share the run's threads, but each has one at least, or those that wait would starve the rest.
    let available = options.intra_op_thread_pool().map_or_else(default_thread_count, |pool| pool.current_num_threads());
    let threads = options.max_threads().map_or(available, |most| available.min(most.get()));
    let share = NonZeroUsize::new(threads / devices).unwrap_or(NonZeroUsize::MIN);

    let slots: Vec<_> = lists.into_iter().map(|list| Mutex::new((list, None))).collect();
    on_device_threads(devices, &|index| {
        let mut options = options.clone();
        options.set_device_ordinal(ordinals[index]).set_max_threads(share);
        let (list, outcome) = &mut *slots[index].lock().unwrap_or_else(PoisonError::into_inner);
        *outcome = Some(take_part(&run, index, &executables[index % executables.len()], list, options));
    })?;
    let outcomes = slots.into_iter().map(|slot| slot.into_inner().unwrap_or_else(PoisonError::into_inner).1);
    outcomes.map(|outcome| outcome.unwrap_or_else(|| Err(run_error::internal("a device panicked".into())))).collect()
}

/// Runs the options' one device on the calling thread. Any others join through the options' run id.
pub(crate) fn run_one(
    communication: &Communication,
    executable: &Executable,
    arguments: &mut [Argument<'_>],
    options: &ExecutableRunOptions,
) -> Result<Vec<Buffer>, RunError> {
    let (topology, ordinal) = (communication.topology, options.device_ordinal());
    let new_run = |ordinals| Run::new(topology, ordinals, communication.routes.clone());
    let (run, index) = match (topology.devices(), options.run_id(), options.device_assignment()) {
        (1, ..) => (Arc::new(new_run(vec![ordinal])), 0),
        (_, Some(id), Some(assignment)) => {
            let ids = device_ids(communication, options)?;
            let ordinals = ids.into_iter().map(|id| local_ordinal(id, options)).collect::<Result<Vec<_>, _>>()?;
            let missing = || run_error::devices(format!("device {ordinal} is not in the assignment {assignment}"));
            let index = ordinals.iter().position(|&assigned| assigned == ordinal).ok_or_else(missing)?;
            (join_run(id, index, new_run(ordinals))?, index)
        }
        (devices, ..) => {
            return Err(run_error::devices(format!(
                "the module runs on {devices} devices: use `execute_replicated`, or give each device's run the same \
                 run id and device assignment"
            )));
        }
    };
    run.watch(options);
    take_part(&run, index, executable, arguments, options.clone())
}

fn take_part(
    run: &Arc<Run>,
    index: usize,
    executable: &Executable,
    arguments: &mut [Argument<'_>],
    mut options: ExecutableRunOptions,
) -> Result<Vec<Buffer>, RunError> {
    options.set_rng_seed(options.rng_seed().wrapping_add(SEED_STRIDE.wrapping_mul(index as u64)));
    let participant = Participant::seat(run, index, &mut options);
    participant.finish(participant.check().and_then(|()| executable.run_on_device(arguments, &options)))
}

/// The options' assignment, or else consecutive devices from the options' own.
fn device_ids(communication: &Communication, options: &ExecutableRunOptions) -> Result<Vec<usize>, RunError> {
    let topology = communication.topology;
    let Some(assignment) = options.device_assignment() else {
        return Ok((0..topology.devices()).map(|index| options.device_ordinal().wrapping_add(index)).collect());
    };
    let (replicas, computations) = (assignment.replica_count(), assignment.computation_count());
    if (replicas, computations) != (topology.replicas, topology.partitions) {
        return Err(run_error::devices(format!(
            "the device assignment has {replicas} replicas of {computations} computations, but the run has {} of {}",
            topology.replicas, topology.partitions
        )));
    }
    Ok(assignment.devices().to_vec())
}

fn local_ordinal(id: usize, options: &ExecutableRunOptions) -> Result<usize, RunError> {
    let global_ids = options.device_assignment().and(options.gpu_options()).and_then(GpuOptions::global_device_ids);
    let ordinal = global_ids.map_or(Some(id), |ids| ids.iter().position(|&global| global == id));
    ordinal.ok_or_else(|| run_error::devices(format!("device {id} is not among this process's global device ids")))
}
