// The symbols main.cold and main.part resemble a C compiler's clone suffixes.
package main

var sink uint64

//go:noinline
func spinRounds(rounds uint64) {
	for i := uint64(0); i < rounds; i++ {
		sink = sink*31 + i
	}
}

//go:noinline
func cold() { spinRounds(50e6); sink++ }

//go:noinline
func part() { spinRounds(50e6); sink++ }

func main() {
	cold()
	part()
}
