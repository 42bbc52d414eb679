package role

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
)

// TestScenarios runs the files in testdata. After a deliberate change, update them with
// `go test -rewrite` and read the difference.
//
// Each command in a file is one of these:
//
//	New [FLAG...]       makes a Machine with the given Flags, and sends it Start
//	EVENT               sends the event of that name, and prints the state and the actions
//	CheckPromote, CheckSlaveof, CheckSlaveofNoOne, ExpectedRole, Plan,
//	SaveBeforeLeading, SaveOncePublishing
//	                    calls the method of that name, and prints its result
//
// Arguments set fields, as in `Loaded Role=master SSDB.Address=ssdb:8888 Forced`. A value
// that has spaces goes in parentheses. Output leaves out the fields that are zero.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var machine Machine
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			return runCommand(t, &machine, d)
		})
	})
}

var allEvents = []Event{
	Start{}, Loaded{}, StoreRecovered{}, Ended{}, ReplicaEnded{}, StorePrepared{}, SidecarPromoted{},
	CopyDiscarded{}, MasterFound{}, NoMasterFound{}, Fenced{}, Joined{}, LeaseWon{}, LeadershipEnded{}, Failed{},
	Serving{}, Ending{}, Leading{}, PromotionApproved{}, Slaveof{}, SlaveofNoOne{}, Stop{},
}

func runCommand(t *testing.T, m *Machine, d *datadriven.TestData) string {
	switch d.Cmd {
	case "New":
		*m = New(withArgs(t, d, Flags{Dir: "DIR"}))
		return step(m, Start{})
	case "CheckPromote":
		return formatResult(m.CheckPromote(withArgs(t, d, PromoteRequest{})))
	case "CheckSlaveof":
		args := withArgs(t, d, slaveofArgs{})
		return formatResult("allowed", m.CheckSlaveof(args.Role, args.HasRows))
	case "CheckSlaveofNoOne":
		args := withArgs(t, d, slaveofArgs{})
		undo, err := m.CheckSlaveofNoOne(args.Role, args.CopyComplete)
		return formatResult(fmt.Sprintf("undo=%v", undo), err)
	case "ExpectedRole":
		return string(withArgs(t, d, Folder{}).ExpectedRole(m.flags))
	case "Plan":
		survey := withArgs(t, d, Survey{})
		return fmt.Sprintf("NeedsHandover=%v\n%s", survey.NeedsHandover(), formatResult(survey.Plan()))
	case "SaveBeforeLeading":
		return formatSave(withArgs(t, d, Terms{}).SaveBeforeLeading())
	case "SaveOncePublishing":
		return formatSave(withArgs(t, d, Terms{}).SaveOncePublishing())
	case "PromotionApproved":
		return step(m, withArgs(t, d, PromotionApproved{Tenure: m.Tenure()}))
	}

	for _, event := range allEvents {
		if eventType := reflect.TypeOf(event); eventType.Name() == d.Cmd {
			value := reflect.New(eventType).Elem()
			setArgs(t, d, value)
			return step(m, value.Interface().(Event))
		}
	}
	d.Fatalf(t, "unknown command %s", d.Cmd)
	return ""
}

type slaveofArgs struct {
	Role                  Role
	HasRows, CopyComplete bool
}

// namedCaller is a Caller that a scenario can name.
type namedCaller string

func (namedCaller) Answer(error) { panic("the machine must not call a Caller") }

func step(m *Machine, event Event) string {
	actions := m.Step(event)
	lines := []string{"state " + string(m.State())}
	for _, action := range actions {
		if log, ok := action.(Log); ok {
			words := append([]any{log.Level, log.Message}, log.Attrs...)
			lines = append(lines, "- Log "+strings.TrimSpace(fmt.Sprintln(words...)))
			continue
		}
		value := reflect.ValueOf(action)
		words := append([]string{"-", value.Type().Name()}, formatFields("", value)...)
		lines = append(lines, strings.Join(words, " "))
	}
	return strings.Join(lines, "\n")
}

func formatResult(result any, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	if value := reflect.ValueOf(result); value.Kind() == reflect.Struct {
		return strings.Join(formatFields("", value), "\n")
	}
	return fmt.Sprint(result)
}

func formatSave(save SaveRole, needed bool) string {
	if !needed {
		return "nothing"
	}
	return formatResult(save, nil)
}

// formatFields returns the fields of a struct that are not zero, in the syntax of arguments.
func formatFields(prefix string, value reflect.Value) (words []string) {
	for i := range value.NumField() {
		field := reflect.Indirect(value.Field(i))
		declared := value.Type().Field(i)
		name := prefix + declared.Name
		switch {
		case value.Field(i).IsZero():
		case declared.Anonymous:
			words = append(words, formatFields(prefix, field)...)
		case field.Kind() == reflect.Struct:
			words = append(words, formatFields(name+".", field)...)
		case field.Kind() == reflect.Bool:
			words = append(words, name)
		default:
			text := strings.ReplaceAll(fmt.Sprint(field), "\n", "; ")
			if strings.Contains(text, " ") {
				text = "(" + text + ")"
			}
			words = append(words, name+"="+text)
		}
	}
	return words
}

// withArgs returns a struct with the fields that the command's arguments name set.
func withArgs[T any](t *testing.T, d *datadriven.TestData, value T) T {
	setArgs(t, d, reflect.ValueOf(&value).Elem())
	return value
}

func setArgs(t *testing.T, d *datadriven.TestData, target reflect.Value) {
	for _, arg := range d.CmdArgs {
		field := target
		for name := range strings.SplitSeq(arg.Key, ".") {
			if field.Kind() == reflect.Pointer && field.IsNil() {
				field.Set(reflect.New(field.Type().Elem()))
			}
			field = reflect.Indirect(field).FieldByName(name)
			if !field.IsValid() {
				d.Fatalf(t, "%s has no field %s", target.Type(), arg.Key)
			}
		}
		if err := setField(field, strings.Join(arg.Vals, ", ")); err != nil {
			d.Fatalf(t, "%s: %v", arg.Key, err)
		}
	}
}

func setField(field reflect.Value, text string) error {
	switch {
	case field.Type() == reflect.TypeFor[error]():
		field.Set(reflect.ValueOf(errors.New(text)))
	case field.Type() == reflect.TypeFor[Caller]():
		field.Set(reflect.ValueOf(namedCaller(text)))
	case field.Kind() == reflect.Bool:
		field.SetBool(true)
	case field.Kind() == reflect.String:
		field.SetString(text)
	default:
		number, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		field.Set(reflect.ValueOf(number).Convert(field.Type()))
	}
	return nil
}
