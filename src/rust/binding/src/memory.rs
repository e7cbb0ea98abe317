//! How much memory this process can still get.

use std::fs::read_to_string;
use std::path::Path;

use limpid_core::memory::Need;

/// A thread's stack, with its guard and the first of its heap.
const THREAD: f64 = 2.5e6;
/// For what no estimate counts: R's polls, and the small change of a call.
const SLACK: f64 = 4e6;
/// The allocator cannot use again all that it is given back.
const WASTE: f64 = 1.1;
/// Below this it is not worth reading the system's files.
const TRIFLE: f64 = 8e6;

/// The bytes that are free: the least of [`resident`] and [`mappable`].
pub fn free(root: &Path) -> f64 {
    resident(root).min(mappable())
}

/// The bytes needed and those available, if they fall short. `filling` are mapped but yet to be touched.
pub fn shortfall(need: Need, threads: usize, filling: f64) -> Option<[f64; 2]> {
    let (touched, mappable) = (WASTE * need.bytes, mappable());
    if mappable.is_finite() {
        let buffer = if need.multiplies { product_buffer() } else { 0.0 };
        let mapped = touched + SLACK + threads as f64 * (THREAD + buffer);
        if mapped > mappable {
            return Some([mapped, mappable]);
        }
        limit_arenas(mappable - mapped, threads);
    }
    let resident =
        if touched + filling > TRIFLE { resident(Path::new("/")) } else { f64::INFINITY };
    (touched + filling > resident).then_some([touched + filling, resident])
}

/// The number after `key` at the start of a line.
fn entry(table: &str, key: &str) -> Option<f64> {
    let mut lines = table.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}

/// What can be touched before the system or a control group ends the process. Linux's files are looked
/// for under `root`.
fn resident(root: &Path) -> f64 {
    let read = |file: &str| read_to_string(root.join(file)).unwrap_or_default();
    let machine = entry(&read("proc/meminfo"), "MemAvailable:")
        .map_or_else(installed, |kilobytes| 1024.0 * kilobytes);
    let mounts = read("proc/self/mountinfo");
    read("proc/self/cgroup")
        .lines()
        .filter_map(|group| left_in_group(root, group, &mounts))
        .fold(machine, f64::min)
}

/// The least that is left in a control group and its ancestors. `group` is a line of `/proc/self/cgroup`.
fn left_in_group(root: &Path, group: &str, mounts: &str) -> Option<f64> {
    let has_memory = |controllers: &str| controllers.split(',').any(|name| name == "memory");
    let (controllers, path) = group.split_once(':')?.1.split_once(':')?;
    let (system, [limit, usage], prefix) = match controllers {
        "" => ("cgroup2", ["memory.max", "memory.current"], ""),
        _ if has_memory(controllers) => {
            ("cgroup", ["memory.limit_in_bytes", "memory.usage_in_bytes"], "total_")
        }
        _ => return None,
    };
    // A container mounts only its own part of the tree.
    let (top, below) = mounts.lines().find_map(|mount| {
        let (place, kind) = mount.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
        let is_ours =
            kind.next()? == system && (controllers.is_empty() || has_memory(kind.nth(1)?));
        let below = Path::new(path).strip_prefix(place.next()?).ok().filter(|_| is_ours)?;
        Some((root.join(place.next()?.trim_start_matches('/')), below))
    })?;
    let left = |below: &Path| {
        let read = |file: &str| read_to_string(top.join(below).join(file)).ok();
        let number = |file| read(file)?.trim().parse::<f64>().ok();
        // Without a limit, version 2 says "max", and version 1 gives nearly 2^63.
        let limit = number(limit).filter(|&limit| limit < 1e18)?;
        let statistics = read("memory.stat").unwrap_or_default();
        let pages = ["active_file", "inactive_file"]
            .map(|kind| entry(&statistics, &format!("{prefix}{kind}")));
        let cache: f64 = pages.into_iter().flatten().sum();
        Some((limit - (number(usage).unwrap_or(0.0) - cache).max(0.0)).max(0.0))
    };
    below.ancestors().filter_map(left).reduce(f64::min)
}

/// Where the system does not say what is available, as macOS does not: it compresses and swaps instead.
#[cfg(unix)]
fn installed() -> f64 {
    // SAFETY: these only read. Each gives -1 if it does not know.
    let (pages, size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    if pages.min(size) > 0 { pages as f64 * size as f64 } else { f64::INFINITY }
}

#[cfg(not(unix))]
fn installed() -> f64 {
    f64::INFINITY
}

/// What can be mapped before an allocation fails, whether it is touched or not.
#[cfg(unix)]
fn mappable() -> f64 {
    let left = |(resource, key)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: this only writes to `limit`, and leaves it as it is on failure.
        unsafe { libc::getrlimit(resource, &raw mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY {
            return f64::INFINITY;
        }
        let kilobytes = entry(&read_to_string("/proc/self/status").unwrap_or_default(), key);
        (limit.rlim_cur as f64 - 1024.0 * kilobytes.unwrap_or(0.0)).max(0.0)
    };
    left((libc::RLIMIT_AS, "VmSize:")).min(left((libc::RLIMIT_DATA, "VmData:")))
}

/// What is left of the commit limit.
#[cfg(windows)]
fn mappable() -> f64 {
    /// Windows' MEMORYSTATUSEX.
    #[repr(C)]
    struct Status {
        length: u32,
        load: u32,
        sizes: [u64; 7],
    }
    const AVAILABLE_PAGE_FILE: usize = 3;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GlobalMemoryStatusEx(status: *mut Status) -> i32;
    }
    let mut status = Status { length: size_of::<Status>() as u32, load: 0, sizes: [0; 7] };
    // SAFETY: this only writes to `status`, within its length.
    let is_known = unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0;
    if is_known { status.sizes[AVAILABLE_PAGE_FILE] as f64 } else { f64::INFINITY }
}

/// On x86, faer maps twice the machine's whole third-level cache for each thread that multiplies.
fn product_buffer() -> f64 {
    const UNKNOWN_CACHE: f64 = 32e6;
    let cache = || {
        let read =
            |file: &str| read_to_string(Path::new("/sys/devices/system/cpu").join(file)).ok();
        let kilobytes: f64 =
            read("cpu0/cache/index3/size")?.trim().strip_suffix('K')?.parse().ok()?;
        let count = |ranges: String| {
            let len = |range: &str| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                Some(last.parse::<f64>().ok()? - first.parse::<f64>().ok()? + 1.0)
            };
            ranges.trim().split(',').map(len).sum::<Option<f64>>()
        };
        Some(
            1024.0 * kilobytes * count(read("online")?)?
                / count(read("cpu0/cache/index3/shared_cpu_list")?)?,
        )
    };
    /// Measured: what it takes beside that.
    const PANELS: f64 = 5e6;
    PANELS + if cfg!(target_arch = "x86_64") { 2.0 * cache().unwrap_or(UNKNOWN_CACHE) } else { 0.0 }
}

/// glibc maps 64 MB for each thread's own heap, and keeps it. Where those would take over a quarter of
/// the `spare` bytes, threads are made to share heaps, for as long as the process lives.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn limit_arenas(spare: f64, threads: usize) {
    const ARENA: f64 = (64 << 20) as f64;
    let affordable = (spare / 4.0 / ARENA) as usize;
    if affordable < threads {
        // SAFETY: this only sets an option. R's own heap is the first arena.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, affordable as i32 + 1) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn limit_arenas(_spare: f64, _threads: usize) {}
