//! The processor's time-stamp counter and cache hints.

/// The time-stamp counter, or 0 on a processor that has none.
#[inline]
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has RDTSC, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// Whether [`ticks`] rises at one rate on every core.
///
/// The kernel tests that at boot and keeps watching, and withdraws the clock source if it fails.
pub fn ticks_are_steady() -> bool {
    let has_word = |path: &str, word: &str| {
        std::fs::read_to_string(path).is_ok_and(|text| text.split_whitespace().any(|w| w == word))
    };
    let lists_tsc = |which| {
        has_word(
            &format!("/sys/devices/system/clocksource/clocksource0/{which}_clocksource"),
            "tsc",
        )
    };
    cfg!(target_arch = "x86_64")
        && lists_tsc("available")
        && (lists_tsc("current") || has_word("/proc/cpuinfo", "nonstop_tsc"))
}

/// Starts to fetch the cache line of `value` for reading.
#[inline]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes no memory and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
