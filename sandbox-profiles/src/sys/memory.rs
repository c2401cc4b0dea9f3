//! Saves page faults, which are most of the cost of moving a large text.

/// Takes the faults of a large buffer that is about to be filled all at once.
pub fn prefault<T>(buffer: &mut [T]) {
    if size_of_val(buffer) >= 64 << 10 {
        // SAFETY: it takes no pointer.
        let into_page = buffer.as_ptr().addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = buffer.as_mut_ptr().wrapping_byte_sub(into_page);
        // SAFETY: populating only maps what a write would, and changes no byte.
        unsafe { libc::madvise(start.cast(), into_page + size_of_val(buffer), libc::MADV_POPULATE_WRITE) };
    }
}

/// Has the allocator keep this much freed memory, where it would give it back after each large call.
pub fn keep_freed(bytes: i32) {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes no pointer, and locks the allocator itself.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
