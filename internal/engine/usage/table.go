package usage

// Table is a History, which is the usage samples of many containers on one grid of time, that is held whole in memory.
type Table struct {
	grid   Grid
	series []Series
	rows   []Row
}

// NewTable returns a table with no series.
func NewTable(grid Grid) *Table { return &Table{grid: grid} }

// Add appends one container of one pod. Each slice in columns must have a value for every step of the grid, unless it
// is nil.
func (t *Table) Add(series Series, columns Row) {
	columns.Series = len(t.series)
	t.series = append(t.series, series)
	t.rows = append(t.rows, columns)
}

// Grid implements History.
func (t *Table) Grid() Grid { return t.grid }

// Series implements History.
func (t *Table) Series() []Series { return t.series }

// Scan implements History.
func (t *Table) Scan(from, to int, visit func(Block)) error {
	const blockSteps = 256
	rows := make([]Row, len(t.rows))
	for first := from; first < to; first += blockSteps {
		steps := min(blockSteps, to-first)
		for i := range rows {
			rows[i] = t.rows[i]
			rows[i].crop(first, steps)
		}
		visit(Block{First: first, Len: steps, Rows: rows})
	}
	return nil
}
