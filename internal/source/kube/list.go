package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

const (
	// pageSize is the most objects that the first attempt at a list asks for in one request.
	pageSize = 500
	// listAttempts is how many times a list is started before its expiry is an error.
	listAttempts = 4

	// acceptObjects and acceptMetadata are Accept headers. The second asks for only the metadata of each object.
	acceptObjects  = "application/json"
	acceptMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// ErrForbidden is returned for a kind that exists and may not be listed.
var ErrForbidden = errors.New("forbidden")

// errNotInstalled is returned for an optional kind whose CRD the cluster does not have.
var errNotInstalled = errors.New("not installed")

// page is one response to a list request.
type page struct {
	json []byte
	// resourceVersion is the version of the cluster that the list shows. All pages of a list have the same one.
	resourceVersion string
}

// listRequest says what to list.
type listRequest struct {
	kind Kind
	// namespace is empty for all namespaces.
	namespace string
	accept    string
}

// list reads one consistent list, and returns what decode makes of each page.
// If the list expires before its last page, list starts again with larger pages, which are likelier to end in time.
func list[T any](ctx context.Context, c *Client, request listRequest, decode func(page) (T, error)) ([]T, error) {
	for attempt := range listAttempts {
		var decoded []T
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			body, meta, err := c.getPage(ctx, request, options)
			if err != nil {
				return nil, err
			}
			value, err := decode(page{json: body, resourceVersion: meta.ResourceVersion})
			decoded = append(decoded, value)
			return &metav1.List{ListMeta: meta}, err // The pager needs only the continue token.
		})
		pages.PageSize = pageSize << attempt
		pages.FullListIfExpired = false // A list without pages can exhaust the memory of a large cluster's API server.
		_, _, err := pages.List(ctx, metav1.ListOptions{})
		if err == nil {
			return decoded, nil
		}
		if status(err) != http.StatusGone {
			return nil, c.classify(ctx, request.kind, err)
		}
	}
	return nil, fmt.Errorf("the list expired %d times before its last page was read", listAttempts)
}

func (c *Client) getPage(ctx context.Context, request listRequest, options metav1.ListOptions) ([]byte, metav1.ListMeta, error) {
	query := url.Values{"limit": {strconv.FormatInt(options.Limit, 10)}}
	if options.Continue != "" {
		query.Set("continue", options.Continue)
	}
	body, err := c.getAs(ctx, request.accept, request.kind.path(request.namespace), query)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
	}
	if json.Unmarshal(body, &list, jsontext.AllowInvalidUTF8(true)) != nil {
		return nil, metav1.ListMeta{}, errors.New("the answer is not a JSON list")
	}
	return body, list.Metadata, nil
}

// CanList tries to list one object of a kind in all namespaces. An optional kind that is not installed is no error.
func (c *Client) CanList(ctx context.Context, kind Kind) error {
	_, err := c.get(ctx, kind.path(""), url.Values{"limit": {"1"}})
	err = c.classify(ctx, kind, err)
	if errors.Is(err, errNotInstalled) {
		return nil
	}
	return err
}

// classify turns the error of a list request into ErrForbidden or errNotInstalled where one of them applies.
func (c *Client) classify(ctx context.Context, kind Kind, err error) error {
	switch code := status(err); {
	case code == http.StatusNotFound && kind.Optional:
		return errNotInstalled
	case code != http.StatusForbidden:
		return err
	case kind.Optional:
		// Authorization comes first, so a kind that is not installed is forbidden too. Discovery is open to all.
		if _, err := c.get(ctx, kind.groupPath(), nil); status(err) == http.StatusNotFound {
			return errNotInstalled
		}
	}
	return ErrForbidden
}
