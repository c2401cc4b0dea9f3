//! Saves page faults and passes, which are most of the cost of moving a large text.

use std::alloc::{GlobalAlloc, Layout, System};

/// Neither kind of advice that is given here changes a byte.
fn advise(start: *mut u8, len: usize, advice: libc::c_int) {
    // SAFETY: it takes no pointer.
    let into_page = start.addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: see above. For a range that is not mapped it only fails.
    unsafe { libc::madvise(start.wrapping_sub(into_page).cast(), into_page + len, advice) };
}

/// Takes the faults of a large buffer that is about to be filled all at once.
pub fn prefault<T>(buffer: &mut [T]) {
    if size_of_val(buffer) >= 64 << 10 {
        advise(buffer.as_mut_ptr().cast(), size_of_val(buffer), libc::MADV_POPULATE_WRITE);
    }
}

/// The system's allocator, asking for huge pages for what is large enough to hold some.
pub struct Allocator;

fn huge(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 4 << 20 && !block.is_null() {
        advise(block, size, libc::MADV_HUGEPAGE);
    }
    block
}

// SAFETY: each call goes to the system's allocator as it is, and so does its result.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        huge(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        huge(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        huge(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Has the allocator keep freed memory until [`release_freed`], where it would give it back after each large call.
pub fn keep_freed() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 64 << 20)] {
        // SAFETY: it takes no pointer, and locks the allocator itself.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: as above.
    let _ = unsafe { libc::malloc_trim(0) };
}

/// As [`String::from_utf8`], which takes fifteen times as long over Chinese.
pub fn into_text(bytes: Vec<u8>) -> std::io::Result<String> {
    simdutf8::basic::from_utf8(&bytes).map_err(|_| std::io::ErrorKind::InvalidData)?;
    // SAFETY: they have just been checked.
    Ok(unsafe { String::from_utf8_unchecked(bytes) })
}
