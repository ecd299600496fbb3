//! The memory budget: its default, and how much of it state and its index may take.

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// Tenths of an operator's memory that its index of cold keys may take before the job warns.
pub(super) const INDEX_WARNING_TENTHS: usize = 6;

/// Half of the machine's or the container's memory, which leaves the rest to the page cache.
pub(super) fn default_memory_bytes() -> usize {
    memory_limit().and_then(|limit| usize::try_from(limit / 2).ok()).unwrap_or(512 << 20)
}

/// The part of the budget that state may take. A fifth is left for batches and buffers.
pub(super) fn state_share(budget_bytes: usize) -> usize {
    budget_bytes / 5 * 4
}

fn memory_limit() -> Option<u64> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let (mut system, pid) = (System::new_with_specifics(ram).ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let containers =
        system.process(pid).and_then(Process::cgroup_limits).into_iter().chain(system.cgroup_limits());
    let limits = containers.map(|limits| limits.total_memory).chain([system.total_memory()]);
    limits.filter(|&bytes| bytes > 0).min()
}
