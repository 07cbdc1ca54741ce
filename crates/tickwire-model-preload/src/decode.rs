//! Decodes the x86-64 moves that compilers emit for a device register.

use libc::mcontext_t;

/// The places in `gregs` of the general registers, in the order of their encoding.
const GENERAL: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];

#[derive(Clone, Copy)]
pub(crate) enum Access {
    Store {
        bytes: [u8; 32],
        len: usize,
    },
    /// `register` is a place in `gregs`.
    Load32 {
        register: usize,
        swapped: bool,
    },
}

/// An instruction up to its opcode.
#[derive(Default)]
struct Opcode {
    /// 0x66, 0xf2, 0xf3 or none.
    prefix: u8,
    /// 0 for one-byte opcodes, 1 after 0x0f, and 2 after 0x0f 0x38.
    map: u8,
    code: u8,
    is_64_bit: bool,
    is_256_bit: bool,
    /// The fourth bit of the register's number.
    high_register: bool,
}

/// The access that the faulting instruction makes, and the instruction's length.
///
/// # Safety
/// `registers` come from a signal's context.
pub(crate) unsafe fn instruction(registers: &mcontext_t) -> Option<(Access, i64)> {
    let start = registers.gregs[libc::REG_RIP as usize];
    let mut at = start;
    let mut next = || {
        at += 1;
        // SAFETY: the processor has just fetched this instruction, and no byte past it is read.
        unsafe { ((at - 1) as *const u8).read() }
    };
    let opcode = opcode(&mut next);
    let number = usize::from(operand(&mut next) | u8::from(opcode.high_register) << 3);
    let (general, width) = (registers.gregs[GENERAL[number]], if opcode.is_64_bit { 8 } else { 4 });
    let integer = |value: i64| {
        let mut bytes = [0; 32];
        bytes[..8].copy_from_slice(&value.to_le_bytes());
        Access::Store { bytes, len: width }
    };
    // SAFETY: the caller promises a signal's context.
    let vector = |len| Access::Store { bytes: unsafe { vector(registers, number) }, len };
    let access = match (opcode.prefix, opcode.map, opcode.code) {
        (0, 0, 0x89) | (0, 1, 0xc3) => integer(general),
        (0, 0, 0xc7) => integer(i32::from_le_bytes([next(), next(), next(), next()]).into()),
        (0, 2, 0xf1) if width == 8 => integer(general.swap_bytes()),
        (0, 0, 0x8b) | (0, 2, 0xf0) if width == 4 => {
            Access::Load32 { register: GENERAL[number], swapped: opcode.map == 2 }
        }
        (0xf2, 1, 0x11) | (0 | 0x66, 1, 0x13) | (0x66, 1, 0xd6) => vector(8),
        (0x66, 1, 0x7e) => vector(width),
        (0 | 0x66, 1, 0x11 | 0x29 | 0x2b) | (0x66 | 0xf3, 1, 0x7f) | (0x66, 1, 0xe7) => {
            vector(if opcode.is_256_bit { 32 } else { 16 })
        }
        _ => return None,
    };
    Some((access, at - start))
}

fn opcode(next: &mut impl FnMut() -> u8) -> Opcode {
    let mut opcode = Opcode::default();
    loop {
        match next() {
            prefix @ (0x66 | 0xf2 | 0xf3) if opcode.map == 0 => opcode.prefix = prefix,
            rex @ 0x40..=0x4f if opcode.map == 0 => {
                (opcode.is_64_bit, opcode.high_register) = (rex & 8 != 0, rex & 4 != 0);
            }
            0x0f if opcode.map == 0 => opcode.map = 1,
            0x38 if opcode.map == 1 => opcode.map = 2,
            vex @ (0xc4 | 0xc5) if opcode.map == 0 => {
                let first = next();
                let (map, last) =
                    if vex == 0xc4 { (first & 31, next()) } else { (1, first & 0x7f) };
                return Opcode {
                    prefix: [0, 0x66, 0xf3, 0xf2][usize::from(last & 3)],
                    map,
                    code: next(),
                    is_64_bit: last & 0x80 != 0,
                    is_256_bit: last & 4 != 0,
                    high_register: first & 0x80 == 0,
                };
            }
            code => return Opcode { code, ..opcode },
        }
    }
}

/// Passes over the memory operand, and returns the low three bits of the register's number.
fn operand(next: &mut impl FnMut() -> u8) -> u8 {
    let modrm = next();
    let base = if modrm & 7 == 4 { next() & 7 } else { modrm & 7 };
    let displacement = match (modrm >> 6, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    (0..displacement).for_each(|_| _ = next());
    modrm >> 3 & 7
}

/// # Safety
/// `registers` come from a signal's context, whose floating-point state is an XSAVE area.
unsafe fn vector(registers: &mcontext_t, number: usize) -> [u8; 32] {
    const LOW_HALVES: usize = 160;
    const PARTS_IN_USE: usize = 512;
    const HIGH_HALVES: usize = 576;
    let (area, mut bytes) = (registers.fpregs.cast::<u8>(), [0; 32]);
    // SAFETY: these offsets are fixed by the architecture. High halves that are not in use are zero.
    unsafe {
        area.add(LOW_HALVES + 16 * number).copy_to(bytes.as_mut_ptr(), 16);
        if area.add(PARTS_IN_USE).read() & 4 != 0 {
            area.add(HIGH_HALVES + 16 * number).copy_to(bytes[16..].as_mut_ptr(), 16);
        }
    }
    bytes
}
