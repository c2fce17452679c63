mod game {
    pub struct Grid(pub Vec<u64>);

    impl Grid {
        #[inline(never)]
        pub fn compute_total(&self) -> u64 {
            self.0.iter().map(|cell| cell * cell).sum()
        }
    }
}

fn main() {
    let grid = game::Grid((0..std::env::args().count() as u64 * 100).collect());
    println!("{}", grid.compute_total());
}
