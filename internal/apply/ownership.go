package apply

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// This file keeps Plimsoll out of an object's managedFields. The receiver, editor, is what makes apply's writes
// to the cluster.

// returnOwnership gives the fields that a write took over back to their earlier owners.
//
// The API server makes a writer the owner of each field that it changes. A tool that uses
// server-side apply, as Helm 4 does, then fails with a conflict when it next sets that field.
func (e *editor) returnOwnership(ctx context.Context, ref v1alpha1.ObjectRef, earlier []metav1.ManagedFieldsEntry) error {
	// No such tool sets the fields that plimsoll apply writes in these kinds.
	if e.dryRun || slices.Contains([]string{"Pod", "ReplicaSet", "Node"},
		ref.Kind) {
		return nil
	}
	return retryConflicts(func() error {
		live, err := e.get(ctx, ref)
		if err != nil || !slices.ContainsFunc(live.GetManagedFields(), ownedByPlimsoll) {
			return err
		}
		owners, err := withoutPlimsoll(live.GetManagedFields(), earlier)
		if err != nil {
			return err
		}
		live.SetManagedFields(owners)
		return e.update(ctx, ref, live)
	})
}

func ownedByPlimsoll(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager }

// withoutPlimsoll removes Plimsoll from an object's field managers, and gives each of its fields to the managers that
// had the field earlier. After a crash between a write and this step, those managers are not known, and the field is
// left with none.
func withoutPlimsoll(now, earlier []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
	taken := fieldpath.NewSet()
	var owners []metav1.ManagedFieldsEntry
	for _, entry := range now {
		if ownedByPlimsoll(entry) {
			taken = taken.Union(fieldsOf(entry))
		} else {
			owners = append(owners, entry)
		}
	}
	for _, entry := range earlier {
		lost := fieldsOf(entry).Intersection(taken)
		if ownedByPlimsoll(entry) || lost.Empty() {
			continue
		}
		i := slices.IndexFunc(owners, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == entry.Manager && other.Operation == entry.Operation && other.Subresource == entry.Subresource &&
				other.APIVersion == entry.APIVersion
		})
		if i < 0 {
			i = len(owners)
			owners = append(owners, entry)
		}
		text, err := fieldsOf(owners[i]).Union(lost).ToJSON()
		if err != nil {
			return nil, err
		}
		owners[i].FieldsV1 = metav1.NewFieldsV1(string(text))
	}
	if len(owners) == 0 { // An empty list would leave the owners as they are.
		return []metav1.ManagedFieldsEntry{{}}, nil
	}
	return owners, nil
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // The API server wrote it.
	}
	return fields
}
