package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// Firing runs a query as an alerting rule would. It describes one of its results, or returns "" if it has none.
func (c *Client) Firing(ctx context.Context, query string, at time.Time) (string, error) {
	result, err := c.queryInstant(ctx, query, at)
	if err != nil {
		return "", c.wrapError(err)
	}
	if len(result) == 0 {
		return "", nil
	}
	return fmt.Sprintf("{%s} is %g", labels.Set(result[0].Metric), result[0].Value.value), nil
}

// Highest returns the highest value of an instant query. It is an error if there is none.
func (c *Client) Highest(ctx context.Context, query string, at time.Time) (float64, error) {
	result, err := c.queryInstant(ctx, query, at)
	if err != nil {
		return 0, c.wrapError(err)
	}
	result = slices.DeleteFunc(result, func(s series) bool { return math.IsNaN(s.Value.value) })
	if len(result) == 0 {
		return 0, errors.New("the query has no result")
	}
	return slices.MaxFunc(result, func(a, b series) int { return cmp.Compare(a.Value.value, b.Value.value) }).Value.value, nil
}
