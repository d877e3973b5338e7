package answer

import (
	"testing"

	"github.com/google/uuid"
)

func TestVersion(t *testing.T) {
	if version := uuid.New().Version(); version != 4 {
		t.Fatal(version)
	}
}
