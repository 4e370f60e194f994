// Package browser drives the HTML page in headless Chromium.
package browser
