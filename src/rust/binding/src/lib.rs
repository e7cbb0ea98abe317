//! Binds the core to R: borrows its memory, allocates results, runs work on a pool while R waits, and
//! returns every failure as a value. It holds no mathematics.

mod allocate;
mod counts;
mod dewakss;
mod embedding;
mod mock;
mod posterior;
mod read;
mod reply;
mod session;
mod tile;

use extendr_api::prelude::*;

extendr_module! {
    mod limpid;
    use counts;
    use dewakss;
    use embedding;
    use mock;
    use posterior;
    use session;
    use tile;
}
