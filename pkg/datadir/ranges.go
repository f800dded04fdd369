package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
)

// Ranges are the addresses that a cluster hands out.
type Ranges struct {
	Pods     netip.Prefix `json:"pods"`
	Services netip.Prefix `json:"services"`
}

// KeepRanges records a new cluster's ranges, and refuses others once it has data.
func (d Dir) KeepRanges(want Ranges, hasData bool) error {
	path := d.join("ranges.json")
	if hasData {
		// A cluster with no record is from a release that had no others.
		made := Ranges{netip.MustParsePrefix("10.42.0.0/16"), netip.MustParsePrefix("10.43.0.0/16")}
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		remedy := fmt.Sprintf(`write the cluster's ranges into it, like {"pods": "%s", "services": "%s"}`, want.Pods, want.Services)
		if err == nil && json.Unmarshal(text, &made) != nil {
			return fmt.Errorf("%s is damaged; %s", path, remedy)
		}
		if err != nil && made != want {
			return fmt.Errorf("a cluster without %s was made with cluster-cidr %s and service-cidr %s, which can't change; set those or, if the file was lost, %s", path, made.Pods, made.Services, remedy)
		}
		if made != want {
			return fmt.Errorf("the cluster was made with cluster-cidr %s and service-cidr %s, and its pods and Services have addresses from those; set them again, or start a new cluster in another --data-dir", made.Pods, made.Services)
		}
		return nil
	}
	text, err := json.Marshal(want)
	if err != nil {
		return err
	}
	return WriteFile(path, append(text, '\n'), 0o644)
}
