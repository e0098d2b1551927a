//! Runs a sharded program once, on whole arrays: the module gets a new entry that joins shards and cuts results.

use hilo_ir::{ArrayShape, Computation, HloModule, InstrId, Instruction, Op, Shape, SliceDim};
use hilo_stablehlo::internal::{Placement, Tiling};

/// Gives the module a parameter for each tile of each parameter, and a result for each tile of each result.
pub fn take_and_give_tiles(module: &mut HloModule, parameters: &[Placement], results: &[Placement]) {
    let mut entry = Computation::new("tiles");
    let mut numbers = 0..;
    let mut arguments = Vec::new();
    for placement in parameters {
        let numbers = numbers.by_ref().take(placement.tiling.as_ref().map_or(1, Tiling::tile_count));
        let tiles = numbers
            .map(|number| entry.push(Instruction::new(Op::Parameter(number), &[], placement.shard_shape())))
            .collect();
        arguments.push(join(&mut entry, tiles, placement));
    }

    let old = &module[module.entry()];
    let call = Instruction::new(Op::call(module.entry()), &arguments, old[old.root()].shape().clone());
    let call = entry.push(call);
    let mut tiles = Vec::new();
    for (index, placement) in results.iter().enumerate() {
        let whole = match results {
            [_] => call,
            _ => entry.push(Instruction::new(Op::get_tuple_element(index), &[call], placement.shape.clone())),
        };
        match (&placement.tiling, placement.shard_shape()) {
            (Some(tiling), Shape::Array(shape)) => {
                tiles.extend((0..tiling.tile_count()).map(|tile| entry.push(cut(whole, tiling, tile, &shape))));
            }
            _ => tiles.push(whole),
        }
    }
    let shape = Shape::tuple(tiles.iter().map(|&tile| entry[tile].shape().clone()));
    entry.push(Instruction::new(Op::Tuple, &tiles, shape));

    let entry = module.push(entry);
    module.set_entry(entry);
    module.config_mut().set_input_output_aliases([]);
    module.config_mut().set_buffer_donors([]);
}

fn join(entry: &mut Computation, mut pieces: Vec<InstrId>, placement: &Placement) -> InstrId {
    if let (Some(tiling), Shape::Array(tile)) = (&placement.tiling, placement.shard_shape()) {
        let mut dims = tile.dims().to_vec();
        for (dim, &count) in tiling.counts().iter().enumerate().rev().filter(|&(_, &count)| count > 1) {
            dims[dim] *= count;
            let joined = |row| Instruction::new(Op::concatenate(dim), row, Shape::array(tile.element_type(), &dims));
            pieces = pieces.chunks(count).map(|row| entry.push(joined(row))).collect();
        }
    }
    pieces[0]
}

fn cut(whole: InstrId, tiling: &Tiling, tile: usize, shape: &ArrayShape) -> Instruction {
    let range = |(dim, &size)| {
        let start = tiling.coordinate(tile, dim) * size;
        SliceDim { start, limit: start + size, stride: 1 }
    };
    Instruction::new(Op::Slice(shape.dims().iter().enumerate().map(range).collect()), &[whole], shape.clone())
}
