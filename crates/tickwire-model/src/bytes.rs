//! Reads and builds the structs of the kernel's and the card's interfaces, field by field.

/// Reads fields in order. Past the end it gives zeroes, as the kernel does for a short struct.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl Reader<'_> {
    pub(crate) fn array<const N: usize>(&mut self) -> [u8; N] {
        let (mut field, len) = ([0; N], N.min(self.0.len()));
        field[..len].copy_from_slice(&self.0[..len]);
        self.0 = &self.0[len..];
        field
    }

    pub(crate) fn skip(&mut self, len: usize) -> &mut Self {
        self.0 = self.0.get(len..).unwrap_or_default();
        self
    }

    pub(crate) fn u8(&mut self) -> u8 {
        u8::from_ne_bytes(self.array())
    }

    pub(crate) fn u16(&mut self) -> u16 {
        u16::from_ne_bytes(self.array())
    }

    pub(crate) fn u32(&mut self) -> u32 {
        u32::from_ne_bytes(self.array())
    }

    pub(crate) fn u64(&mut self) -> u64 {
        u64::from_ne_bytes(self.array())
    }

    pub(crate) fn be32(&mut self) -> u32 {
        u32::from_be_bytes(self.array())
    }
}

/// Builds a struct from its fields in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Writer(pub(crate) Vec<u8>);

impl Writer {
    pub(crate) fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    pub(crate) fn u16s<const N: usize>(self, fields: [u16; N]) -> Self {
        self.bytes(fields.map(u16::to_ne_bytes).as_flattened())
    }

    pub(crate) fn u32s<const N: usize>(self, fields: [u32; N]) -> Self {
        self.bytes(fields.map(u32::to_ne_bytes).as_flattened())
    }

    pub(crate) fn u64s<const N: usize>(self, fields: [u64; N]) -> Self {
        self.bytes(fields.map(u64::to_ne_bytes).as_flattened())
    }

    /// Leaves zeroes in the fields before `offset`.
    pub(crate) fn at(mut self, offset: usize) -> Self {
        assert!(self.0.len() <= offset, "a field was written past offset {offset}");
        self.0.resize(offset, 0);
        self
    }
}
