//! Links in virtual time, with faults drawn from a seed.
