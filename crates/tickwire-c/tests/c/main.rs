//! The library as C and C++ programs get it: installed outside the checkout, and compiled against.

mod header;
mod installed;
mod lab;
mod tools;
mod trading;
