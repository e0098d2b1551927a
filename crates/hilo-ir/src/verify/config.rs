//! Checks a module's configuration, and aliases wherever they appear.

use rustc_hash::FxHashSet;

use crate::infer::{Checked, Signature, ensure};
use crate::limits::MAX_DEVICES;
use crate::{Alias, HloModuleConfig, Shape};

pub(super) fn check(config: &HloModuleConfig, entry: &Signature) -> Checked {
    let (replicas, partitions) = (config.replica_count, config.partition_count);
    ensure!(
        (1..=MAX_DEVICES).contains(&replicas.saturating_mul(partitions)),
        "a module runs on from 1 to {MAX_DEVICES} devices, not on {replicas} replicas of {partitions} partitions"
    );
    if config.input_output_aliases.is_empty() && config.buffer_donors.is_empty() {
        return Ok(());
    }
    let parameters: Vec<&Shape> = entry.parameters.iter().collect();
    check_aliases(&config.input_output_aliases, &parameters, &entry.result)
        .map_err(|cause| format!("`input_output_alias` {cause}"))?;
    for donor in &config.buffer_donors {
        input_part(&parameters, donor.parameter, &donor.parameter_index)
            .map_err(|cause| format!("`buffer_donor` {cause}"))?;
    }
    Ok(())
}

fn part<'a>(shape: &'a Shape, path: &[usize]) -> Option<&'a Shape> {
    path.iter().try_fold(shape, |shape, &index| shape.as_tuple()?.get(index))
}

fn input_part<'a>(inputs: &[&'a Shape], number: usize, path: &[usize]) -> Checked<&'a Shape> {
    ensure!(number < inputs.len(), "names input {number}, but there are {}", inputs.len());
    part(inputs[number], path)
        .ok_or_else(|| format!("names the part {path:?} of input {number}, which is {}", inputs[number]))
}

/// Checks that each alias joins parts of the same size, and that no part is in two.
pub(crate) fn check_aliases(aliases: &[Alias], inputs: &[&Shape], result: &Shape) -> Checked {
    let (mut outputs_taken, mut inputs_taken) = (FxHashSet::default(), FxHashSet::default());
    for Alias { output_index, parameter, parameter_index, .. } in aliases {
        let input = input_part(inputs, *parameter, parameter_index)?;
        let Some(output) = part(result, output_index) else {
            return Err(format!("names the part {output_index:?} of the result, which is {result}"));
        };
        let fits = match (input, output) {
            (Shape::Array(input), Shape::Array(output)) => input.byte_size() == output.byte_size(),
            _ => input == output,
        };
        ensure!(fits, "puts the result {output} in the memory of input {parameter}'s {input}, of another size");
        ensure!(outputs_taken.insert(output_index), "aliases the part {output_index:?} of the result twice");
        let is_new = inputs_taken.insert((parameter, parameter_index));
        ensure!(is_new, "aliases the part {parameter_index:?} of input {parameter} twice");
    }
    Ok(())
}
