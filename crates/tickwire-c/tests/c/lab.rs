//! The C++ strategy on one Soft-RoCE guest, and the feed and the C++ venue on the other.

use xtask::lab::Lab;
use xtask::process::quote;

use crate::installed::Installed;
use crate::trading;

const TEST: &str = "lab::the_examples_trade_a_file_over_rdma";
const GATEWAY: &str = "rdma://192.0.2.1:7000?sl=0&pkey-index=0";

fn feed(guest: u8) -> String {
    format!("rdma://239.1.1.1?local=192.0.2.{guest}&sl=0&pkey=0xffff")
}

#[test]
#[ignore = "needs the Soft-RoCE lab"]
fn the_examples_trade_a_file_over_rdma() {
    if tickwire_tests::role().is_some() {
        return trading::publish(&feed(1), ".".as_ref());
    }
    xtask::setup::C.install().unwrap();
    let installed = Installed::new();
    let (folder, programs) = (installed.folder(), installed.build_examples());
    let [venue, strategy] = trading::commands(folder, &programs, &feed(2), GATEWAY);
    let this = quote(std::env::current_exe().unwrap());
    let first = format!(
        "set -e\nTMPDIR=/tmp\n{venue} &\n\
         until grep -qs ready strategy.out; do kill -0 $!; sleep 0.2; done\n\
         TICKWIRE_TEST_ROLE=feed {this} --include-ignored --exact {TEST} --nocapture\n\
         barrier done; kill $!; wait $!"
    );
    let lab = Lab::two(first, format!("set -e\n{strategy}\nbarrier done")).unwrap();
    lab.share(folder).current_dir(folder).run().unwrap().check().unwrap();
    trading::check(folder);
}
