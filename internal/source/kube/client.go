// Package kube reads a live cluster through its API server. It only ever sends GET requests.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

// Client talks to one API server.
type Client struct {
	// Server is the API server's URL, without credentials.
	Server string
	// Version is the API server's version, such as v1.33.2. It is empty if the user may not read it.
	Version string

	rest *rest.RESTClient
	// timeout is the longest that one request may take, including a watch.
	timeout time.Duration
}

// defaultTimeout bounds a request if the configuration does not.
const defaultTimeout = 3 * time.Minute

// Connect returns a client, after checking that the API server answers.
func Connect(ctx context.Context, given *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config := rest.CopyConfig(given)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = cmp.Or(config.UserAgent, "plimsoll")
	config.WarningHandler = rest.NoWarnings{}
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	restClient, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	c := &Client{rest: restClient, timeout: config.Timeout}
	server := c.url("/")
	server.User = nil
	c.Server = strings.TrimSuffix(server.String(), "/")

	var info version.Info
	if err := c.getJSON(ctx, "/version", &info); err != nil && status(err) != http.StatusForbidden {
		return nil, fmt.Errorf("connecting to %s: %w", c.Server, err)
	}
	c.Version = info.GitVersion
	return c, nil
}

func (c *Client) url(path string) *url.URL {
	u := c.rest.Get().AbsPath(path).URL()
	u.RawQuery = ""
	return u
}

// get returns the JSON at a path.
func (c *Client) get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	return c.getAs(ctx, acceptObjects, path, query)
}

// getAs sends a GET request with an Accept header. It retries if the API server answers with Retry-After.
func (c *Client) getAs(ctx context.Context, accept, path string, query url.Values) ([]byte, error) {
	request := c.rest.Get().AbsPath(path).SetHeader("Accept", accept)
	for key := range query {
		request.Param(key, query.Get(key))
	}
	result := request.Do(ctx)
	body, _ := result.Raw() // result.Error has the same error, with the server's explanation.
	if failure, ok := errors.AsType[*url.Error](result.Error()); ok {
		return nil, failure.Err
	}
	return body, result.Error()
}

func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.get(ctx, path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// status returns the HTTP status behind an error, or 0.
func status(err error) int {
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(failure.Status().Code)
	}
	return 0
}
