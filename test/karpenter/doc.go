// Package karpenter compares plans and rehearsals with real Karpenter, on a real control plane whose nodes are API objects.
package karpenter
