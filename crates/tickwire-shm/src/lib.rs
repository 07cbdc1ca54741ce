//! Mapped segments, files and rings.
