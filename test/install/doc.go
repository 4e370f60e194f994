// Package install tries the ways to install Plimsoll, outside the checkout.
package install
