package report

// document is what the terminal and markdown both show. Its strings are raw; each writer escapes them.
type document []section

// section is a title, a table and notes, each of them optional.
type section struct {
	title   string
	columns []column
	rows    [][]string
	notes   []string
	// keyColumns, if set, lets a terminal split a wide table. Each part repeats that many leading columns.
	keyColumns int
	// foldedAs, if set, is the summary of a <details> that markdown folds the section into.
	foldedAs string
}

type column struct {
	header  string
	numeric bool
}
