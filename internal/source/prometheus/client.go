package prometheus

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// attempts is how often a query is sent before its failure is final.
	attempts = 6
	// partialAttempts is fewer, since a store with a part missing answers every query so.
	partialAttempts = 2
	// longestWait bounds a Retry-After.
	longestWait = time.Minute
	// After each query the store is left alone for this share of the time that it took.
	restShare = 0.2
	// maxAnswer is far above what a bounded query returns.
	maxAnswer = 256 << 20
)

// Client sends one query at a time to one store.
type Client struct {
	// Name is what messages call the store. It holds no credentials.
	Name string
	// Queries counts the requests sent.
	Queries int

	http    *http.Client
	base    *url.URL
	header  http.Header
	options Options
	// body is the last answer.
	body bytes.Buffer
	// backoff is the first wait before a retry, and ready when the next query may be sent.
	backoff time.Duration
	ready   time.Time
	// proven is whether the store has ever answered. Until then, a failure to connect is not worth retrying.
	proven bool
	// hasty is whether it is one of several guesses, so that until then no failure is.
	hasty bool
	// standardOnly is whether the store has been seen to refuse other stores' parameters.
	standardOnly bool
}

var (
	// errTooLarge is a query that the store refused for its size, and that may pass in parts.
	errTooLarge = errors.New("the query is too large")
	// errPartial is an answer that lacks some of the store's data.
	errPartial = errors.New("the answer is partial")
	// errBadRequest is the status 400.
	errBadRequest = errors.New("it answered 400 Bad Request")

	// tooLarge matches how Prometheus, Thanos, Mimir and VictoriaMetrics word their limits.
	tooLarge = regexp.MustCompile(`(?i)too many (samples|points|series|chunks|timeseries)|exceeded maximum resolution|timed out|timeout|deadline exceeded|` +
		`err-mimir-max-|exceed(s|ed)? .*(limit|maximum|-search\.max)|limit .*(exceeded|violated)|cannot select more than|not enough memory`)
)

func unix(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }

func seconds(d time.Duration) string { return strconv.FormatInt(int64(d/time.Second), 10) + "s" }

func (c *Client) instant(ctx context.Context, query string, at time.Time) ([]series, error) {
	return c.ask(ctx, "query", url.Values{"query": {query}, "time": {unix(at)}})
}

func (c *Client) over(ctx context.Context, query string, from, to time.Time, step time.Duration) ([]series, error) {
	return c.ask(ctx, "query_range", url.Values{"query": {query}, "start": {unix(from)}, "end": {unix(to)}, "step": {seconds(step)}})
}

// ask sends a query with the parameters that make Thanos and VictoriaMetrics give whole, raw, unaligned answers.
// Most other stores ignore those. Google's managed service refuses them, and from then on they are left out.
func (c *Client) ask(ctx context.Context, endpoint string, params url.Values) ([]series, error) {
	if c.standardOnly {
		return c.retry(ctx, endpoint, params)
	}
	extended := url.Values{"partial_response": {"false"}, "dedup": {"true"}, "max_source_resolution": {"0s"}, "deny_partial_response": {"1"}, "nocache": {"1"}}
	maps.Copy(extended, params)
	result, err := c.retry(ctx, endpoint, extended)
	if c.proven || !errors.Is(err, errBadRequest) {
		return result, err
	}
	result, err = c.retry(ctx, endpoint, params)
	c.standardOnly = c.proven
	return result, err
}

// retry sends a query, and again with growing waits while the store is busy or away.
func (c *Client) retry(ctx context.Context, endpoint string, params url.Values) ([]series, error) {
	address := c.base.JoinPath("api/v1", endpoint)
	query := address.Query()
	maps.Copy(query, params)
	address.RawQuery = query.Encode()

	for attempt := 1; ; attempt++ {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(time.Until(c.ready)):
		}
		result, wait, err := c.send(ctx, address.String())
		switch {
		case wait < 0:
			return result, err
		case attempt == attempts || (attempt == partialAttempts && errors.Is(err, errPartial)):
			return nil, fmt.Errorf("%w (tried %d times)", err, attempts)
		}
		c.ready = time.Now().Add(min(longestWait, max(wait, c.backoff<<(attempt-1))))
	}
}

// final is the wait of an outcome that a retry would not change.
const final = -1

// send makes one request. Unless the outcome is final, it returns the least wait before another.
func (c *Client) send(ctx context.Context, address string) (result []series, wait time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, final, err
	}
	request.Header = c.header.Clone()
	c.Queries++
	began := time.Now()
	response, err := c.http.Do(request)
	if c.body.Reset(); err == nil {
		_, err = c.body.ReadFrom(io.LimitReader(response.Body, maxAnswer+1))
		err = errors.Join(err, response.Body.Close())
	}
	c.ready = time.Now().Add(time.Duration(restShare * float64(time.Since(began))))
	switch {
	case err != nil:
		wait, err := c.unreachable(ctx, err)
		return nil, wait, err
	case c.body.Len() > maxAnswer:
		return nil, final, fmt.Errorf("%w: its answer is over %d MiB", errTooLarge, maxAnswer>>20)
	}

	a, parseErr := parseAnswer(c.body.Bytes())
	if response.StatusCode != http.StatusOK || parseErr != nil || a.Status != "success" {
		wait, err := c.refusal(response, string(a.Error))
		return nil, wait, err
	}
	c.proven = true
	// Prometheus 3 also warns about the style of a query, which says nothing of the data.
	if a.IsPartial || slices.ContainsFunc(a.Warnings, func(w string) bool { return !strings.HasPrefix(w, "PromQL ") }) {
		return nil, 0, errPartial
	}
	return a.Data.Result, final, nil
}

func (c *Client) unreachable(ctx context.Context, err error) (time.Duration, error) {
	timedOut := false
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err, timedOut = failure.Err, failure.Timeout() // without the URL, which is long
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case ctx.Err() != nil:
		return final, context.Cause(ctx)
	case untrusted:
		return final, fmt.Errorf("%w; pass --prometheus-ca", err)
	case !c.proven:
		return final, err
	case timedOut:
		return final, fmt.Errorf("%w: no answer in time", errTooLarge)
	default:
		return 0, fmt.Errorf("it stopped answering: %w", err)
	}
}

// refusal judges an answer that is no success. It quotes only the query API's
// own error field: a proxy's page could echo our credentials.
func (c *Client) refusal(response *http.Response, message string) (time.Duration, error) {
	code, err := response.StatusCode, fmt.Errorf("it answered %s", response.Status)
	if code == http.StatusBadRequest {
		err = errBadRequest
	}
	if message != "" {
		err = fmt.Errorf("%w: %.300s", err, c.redact(message))
	}
	switch {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return final, fmt.Errorf("it answered %s; check the credentials, or through the API server, the right to get services/proxy", response.Status)
	case code == http.StatusTooManyRequests:
		after, _ := strconv.Atoi(response.Header.Get("Retry-After")) // without one, the back-off decides
		return time.Duration(min(max(0, after), 3600)) * time.Second, err
	case tooLarge.MatchString(message) || code == http.StatusRequestEntityTooLarge || code == http.StatusGatewayTimeout:
		return final, fmt.Errorf("%w: %w", errTooLarge, err)
	case code >= http.StatusInternalServerError && (c.proven || message != "" || !c.hasty):
		return 0, err
	case message == "" && code < http.StatusInternalServerError:
		return final, fmt.Errorf("%w, but not as Prometheus does; check the URL and its path prefix", err)
	default:
		return final, err
	}
}

// redact takes out of a message whatever of our headers the store repeats in it.
func (c *Client) redact(message string) string {
	secrets := []string{}
	if _, password, ok := (&http.Request{Header: c.header}).BasicAuth(); ok && password != "" {
		secrets = append(secrets, password)
	}
	for _, name := range slices.Sorted(maps.Keys(c.header)) {
		for _, value := range c.header[name] {
			if words := strings.Fields(value); len(words) > 0 {
				secrets = append(secrets, words[len(words)-1]) // after any scheme, such as Bearer
			}
		}
	}
	for _, secret := range secrets {
		message = strings.ReplaceAll(message, secret, "***")
	}
	return message
}
