/* R looks for this symbol on loading; the routines themselves are registered from Rust. */

void R_init_limpid_extendr(void *dll);
void register_extendr_panic_hook(void);

void R_init_limpid(void *dll) {
    register_extendr_panic_hook();
    R_init_limpid_extendr(dll);
}
