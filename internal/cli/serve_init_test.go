package cli

import (
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/anillodb/anillo"
)

func TestInitFlagsMayBeRepeated(t *testing.T) {
	var got anillo.Config
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	addInitFlags(flags, &got)
	err := flags.Parse(strings.Fields("--init a,b.yaml --init seed --init-param Keys=pk,sk --init-param Query=a=b --init-param Empty="))
	want := anillo.Config{Init: "a,b.yaml", InitPaths: []string{"seed"}, InitParameters: map[string]string{"Keys": "pk,sk", "Query": "a=b", "Empty": ""}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := flags.Set("init-param", "Stage"); err == nil || !strings.Contains(err.Error(), "NAME=VALUE") {
		t.Errorf("got %v", err)
	}
}
