//! Works out each row's true instant from what it says and from the rows around it.

mod abroad;
mod context;
mod dater;
mod night;
mod undated;

pub(crate) use dater::Dater;
