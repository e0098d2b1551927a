//! How a module is meant to be run: its devices, and the memory that its results may reuse.

use crate::record::record;

record! {
    /// Says that part of a result may reuse the memory of part of a parameter (or, on a custom call, an operand).
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Alias {
        /// The path through the result's tuples.
        output_index, with_output_index: Vec<usize> => &[usize];
        /// The parameter's number.
        parameter, with_parameter: usize;
        /// The path through the parameter's tuples.
        parameter_index, with_parameter_index: Vec<usize> => &[usize];
        /// Whether the module says `must-alias` rather than `may-alias`.
        must_alias, with_must_alias: bool;
    }
}

record! {
    /// Part of a parameter whose memory any result may reuse.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub struct BufferDonor {
        /// The parameter's number.
        parameter, with_parameter: usize;
        /// The path through the parameter's tuples.
        parameter_index, with_parameter_index: Vec<usize> => &[usize];
    }
}

impl BufferDonor {
    /// The parameter with this number, which is an array.
    pub fn new(parameter: usize) -> Self {
        Self { parameter, parameter_index: Vec::new() }
    }
}

/// How a module is meant to be run. The default is one device, and no reuse of memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HloModuleConfig {
    pub(crate) replica_count: usize,
    pub(crate) partition_count: usize,
    pub(crate) input_output_aliases: Vec<Alias>,
    pub(crate) buffer_donors: Vec<BufferDonor>,
}

impl Default for HloModuleConfig {
    fn default() -> Self {
        Self { replica_count: 1, partition_count: 1, input_output_aliases: Vec::new(), buffer_donors: Vec::new() }
    }
}

impl HloModuleConfig {
    /// The number of replicas.
    pub fn replica_count(&self) -> usize {
        self.replica_count
    }

    /// Sets the number of replicas.
    pub fn set_replica_count(&mut self, count: usize) -> &mut Self {
        self.replica_count = count;
        self
    }

    /// The number of partitions in each replica.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// Sets the number of partitions in each replica.
    pub fn set_partition_count(&mut self, count: usize) -> &mut Self {
        self.partition_count = count;
        self
    }

    /// The results that may take the memory of a certain parameter.
    pub fn input_output_aliases(&self) -> &[Alias] {
        &self.input_output_aliases
    }

    /// Replaces those pairs.
    pub fn set_input_output_aliases(&mut self, aliases: impl Into<Vec<Alias>>) -> &mut Self {
        self.input_output_aliases = aliases.into();
        self
    }

    /// The parameters whose memory any result may take.
    pub fn buffer_donors(&self) -> &[BufferDonor] {
        &self.buffer_donors
    }

    /// Replaces those parameters.
    pub fn set_buffer_donors(&mut self, donors: impl Into<Vec<BufferDonor>>) -> &mut Self {
        self.buffer_donors = donors.into();
        self
    }
}
