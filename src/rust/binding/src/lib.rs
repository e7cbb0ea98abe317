//! Binds the core to R: borrows its memory, allocates results, runs work on a pool while R waits, and
//! returns every failure as a value. It holds no mathematics.

mod abundance;
mod allocate;
mod borrow;
mod correlations;
mod counts;
mod dewakss;
mod embedding;
mod failure;
mod fields;
mod fingerprint;
mod group_sums;
mod local;
mod memory;
mod mock;
mod network;
mod posterior;
mod reply;
mod request;
mod session;
mod source;
mod store;
mod tile;
mod trajectory;

use extendr_api::prelude::*;

extendr_module! {
    mod limpid;
    use abundance;
    use correlations;
    use counts;
    use dewakss;
    use embedding;
    use fingerprint;
    use group_sums;
    use local;
    use mock;
    use network;
    use posterior;
    use session;
    use store;
    use tile;
    use trajectory;
}
