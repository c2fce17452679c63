//! Formats and sorts numbers in a thread.
use std::time::{Duration, Instant};

#[inline(never)]
fn sort_texts() -> usize {
    let mut texts: Vec<String> = (0..50_000)
        .map(|i| f64::from(i).sin().to_string())
        .collect();
    texts.sort();
    texts[0].len()
}

fn main() {
    let worker = std::thread::spawn(|| {
        let start = Instant::now();
        let mut total = 0;
        while start.elapsed() < Duration::from_millis(700) {
            total += sort_texts();
        }
        total
    });
    println!("{}", worker.join().unwrap());
}
