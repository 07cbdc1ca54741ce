//! The orderings that the card needs, with the instructions that rdma-core 44 uses for them.
//!
//! No model can show that one is missing, so none may be dropped on the strength of a test.

/// Whether this processor's fences are written here. On any other the direct path is refused.
pub(super) const ARE_KNOWN: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Also keeps the compiler from moving any access to memory across it.
macro_rules! fence {
    (x86_64: $x86:literal, aarch64: $arm:literal) => {
        // SAFETY: a fence changes no register and no memory.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!($x86, options(nostack, preserves_flags))
        };
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!($arm, options(nostack, preserves_flags))
        };
    };
}

/// The card sees earlier stores to ordinary memory before later ones. x86 keeps that order itself.
/// This is rdma-core's `udma_to_device_barrier`.
#[inline(always)]
pub(super) fn order_stores() {
    fence!(x86_64: "", aarch64: "dsb st");
}

/// Earlier loads finish before anything later is read or written. This is rdma-core's
/// `udma_from_device_barrier`.
#[inline(always)]
pub(super) fn order_loads() {
    fence!(x86_64: "lfence", aarch64: "dsb ld");
}

/// Earlier stores leave the processor before later ones, even those to write-combining memory,
/// which keep no order on x86 either. This is rdma-core's `mmio_wc_start` and `mmio_flush_writes`.
#[inline(always)]
pub(super) fn flush_stores() {
    fence!(x86_64: "sfence", aarch64: "dsb st");
}
