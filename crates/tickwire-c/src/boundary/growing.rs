//! Structs that the caller allocates. Each starts with its size, so that a later release can add to it.

use super::status::{Failed, invalid};

/// No struct comes near this size, so one that claims more was never set up.
const MAX_SIZE: usize = 4096;

/// A struct that can gain fields at its end.
///
/// # Safety
/// It is `repr(C)`, its first field is `size: usize`, and it is valid when all its bytes are zero.
pub(crate) unsafe trait Growing: Sized {
    /// Its size in the first release that had it. Write that number here when it first grows, and
    /// start the new fields at that offset.
    const FIRST_SIZE: usize = size_of::<Self>();

    /// The struct with its size, and zero in every other field.
    #[inline(always)]
    fn zeroed() -> Self {
        // SAFETY: the trait promises that zeros are valid, and that the size comes first.
        unsafe {
            let mut value: Self = std::mem::zeroed();
            (&raw mut value).cast::<usize>().write(size_of::<Self>());
            value
        }
    }
}

/// # Safety
/// `theirs` is null, or points to a struct that starts with its size.
#[inline(always)]
unsafe fn size_at<T: Growing>(theirs: *const T, name: &str) -> Result<usize, Failed> {
    // SAFETY: the caller promises it.
    let size = *super::given(unsafe { theirs.cast::<usize>().as_ref() }, name)?;
    if !(T::FIRST_SIZE..=MAX_SIZE).contains(&size) || size % align_of::<T>() != 0 {
        return Err(invalid(format_args!("`{name}` has a `size` of {size}: set it to its sizeof")));
    }
    Ok(size)
}

/// Copies the caller's struct. Fields that an older program lacks are zero, and those of a newer
/// program must be.
///
/// # Safety
/// `theirs` is null, or points to as many bytes as its `size` says.
#[inline(always)]
pub(crate) unsafe fn read<T: Growing>(theirs: *const T, name: &str) -> Result<T, Failed> {
    // SAFETY: the caller promises `size` bytes, and no more than that is read.
    unsafe {
        let size = size_at(theirs, name)?;
        if size == size_of::<T>() {
            return Ok(theirs.read());
        }
        let (bytes, known) = (theirs.cast::<u8>(), size.min(size_of::<T>()));
        if (known..size).any(|at| bytes.add(at).read() != 0) {
            let problem = "sets a field that this library does not have: upgrade the library";
            return Err(invalid(format_args!("`{name}` {problem}")));
        }
        let mut value = T::zeroed();
        (&raw mut value).cast::<u8>().copy_from_nonoverlapping(bytes, known);
        Ok(value)
    }
}

/// As [`read`], where null means the defaults.
///
/// # Safety
/// As for [`read`].
pub(crate) unsafe fn read_options<T: Growing>(theirs: *const T) -> Result<T, Failed> {
    // SAFETY: the caller promises it.
    if theirs.is_null() { Ok(T::zeroed()) } else { unsafe { read(theirs, "options") } }
}

/// Copies an array of the caller's structs, which are as far apart as the first one's size.
///
/// # Safety
/// `first` is null, or points to `count` structs of that size.
pub(crate) unsafe fn read_array<T: Growing>(
    first: *const T,
    count: usize,
    name: &str,
) -> Result<Vec<T>, Failed> {
    // SAFETY: the caller promises it, and a struct is read only if it has the first one's size.
    let element = |index| unsafe {
        let size = size_at(first, name)?;
        let theirs = first.byte_add(index * size);
        if size_at(theirs, name)? != size {
            return Err(invalid(format_args!(
                "`{name}[{index}]` has another `size` than the first"
            )));
        }
        read(theirs, name)
    };
    (0..count).map(element).collect()
}

/// Fills in the caller's struct, apart from its size. Fields that this library lacks become zero.
///
/// # Safety
/// `theirs` is null, or points to as many bytes as its `size` says.
#[inline(always)]
pub(crate) unsafe fn write<T: Growing>(theirs: *mut T, value: T, name: &str) -> Result<(), Failed> {
    // SAFETY: the caller promises `size` bytes, and no more than that is written.
    unsafe {
        let size = size_at(theirs, name)?;
        if size == size_of::<T>() {
            theirs.write(value);
        } else {
            let (bytes, known) = (theirs.cast::<u8>(), size.min(size_of::<T>()));
            bytes.copy_from_nonoverlapping((&raw const value).cast(), known);
            bytes.add(known).write_bytes(0, size - known);
        }
        theirs.cast::<usize>().write(size);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    #[repr(C)]
    struct Grown {
        size: usize,
        first: usize,
        added: usize,
    }

    // SAFETY: it starts with its size, and holds only integers.
    unsafe impl Growing for Grown {
        const FIRST_SIZE: usize = 16;
    }

    fn fields(words: &[usize]) -> Option<(usize, usize)> {
        // SAFETY: each test's first word is no more than its length, or is refused.
        unsafe { read(words.as_ptr().cast::<Grown>(), "it") }.ok().map(|it| (it.first, it.added))
    }

    #[test]
    fn structs_of_older_and_newer_programs_are_read() {
        assert_eq!(fields(&[16, 7, 99]), Some((7, 0)));
        assert_eq!(fields(&[24, 7, 8]), Some((7, 8)));
        assert_eq!(fields(&[32, 7, 8, 0]), Some((7, 8)));
        for refused in [[32, 7, 8, 1], [8, 7, 8, 0], [0; 4], [20, 7, 8, 0], [usize::MAX; 4]] {
            assert_eq!(fields(&refused), None, "{refused:?}");
        }
    }

    #[test]
    fn a_result_fills_exactly_the_callers_size() {
        for (size, expected) in [(16usize, [16, 7, 9, 9]), (24, [24, 7, 8, 9]), (32, [32, 7, 8, 0])]
        {
            let (mut words, value) = ([size, 9, 9, 9], Grown { size: 24, first: 7, added: 8 });
            // SAFETY: the array has at least `size` bytes.
            unsafe { write(words.as_mut_ptr().cast(), value, "it") }.unwrap();
            assert_eq!(words, expected);
        }
    }
}
