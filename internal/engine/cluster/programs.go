package cluster

import (
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// memoryOption is one way to tell a program how much memory it may use.
type memoryOption struct {
	name string
	// program matches the name of the image or of the command. It is nil if the option counts wherever it appears.
	program *regexp.Regexp
	// ambiguous is whether other programs have an option of the same name. The option then counts only if program
	// matches.
	ambiguous bool
	// option finds the value, as its first group, in the arguments and in the environment written as NAME=VALUE.
	option *regexp.Regexp
	// amount parses a value into bytes, or into a share of the memory limit. It returns the zero MemorySetting if it
	// cannot.
	amount func(value string) MemorySetting
	// fills is whether the program normally grows until it uses the whole amount.
	fills bool
	// configFile matches the arguments if the option may be set in a configuration file, whose contents are unknown.
	// It may be nil.
	configFile *regexp.Regexp
	// defaultValue is the value that the program uses if nothing sets the option, or "".
	defaultValue string
}

// anyArguments is the configFile of a program that may read a configuration file whatever its arguments are.
var anyArguments = regexp.MustCompile(``)

// memoryOptions is the table of known programs. To support another one, add a row here and a case to TestMemorySettings.
var memoryOptions = []memoryOption{
	{name: "GOMEMLIMIT", option: optionNamed(`GOMEMLIMIT`), amount: sizeIn(1)},
	{name: "Node.js's max-old-space-size", option: optionNamed(`--max[-_]old[-_]space[-_]size`), amount: sizeIn(MiB)},
	{name: "Node.js's max-old-space-size-percentage", option: optionNamed(`--max-old-space-size-percentage`), amount: percentIn(10)},
	// V8's young generation is three semi-spaces.
	{name: "Node.js's max-semi-space-size", option: optionNamed(`--max[-_]semi[-_]space[-_]size`), amount: sizeIn(3 * MiB)},
	{name: ".NET's GCHeapHardLimit", option: optionNamed(`(?:DOTNET|COMPlus)_GCHeapHardLimit`), amount: hexBytes},
	{name: ".NET's GCHeapHardLimitPercent", option: optionNamed(`(?:DOTNET|COMPlus)_GCHeapHardLimitPercent`), amount: percentIn(16)},
	// In a container with a memory limit, .NET's heap is 75% of that limit, which is 4B in hexadecimal.
	{name: ".NET's heap", program: programNamed(`dotnet|aspnet`), amount: percentIn(16), defaultValue: "4B"},
	{name: "the JVM's MaxDirectMemorySize", option: optionNamed(`-XX:MaxDirectMemorySize`), amount: sizeIn(1), fills: true},
	{name: "Netty's maxDirectMemory", option: optionNamed(`-Dio\.netty\.maxDirectMemory`), amount: sizeIn(1), fills: true},
	{name: "the JVM's MaxMetaspaceSize", option: optionNamed(`-XX:MaxMetaspaceSize`), amount: sizeIn(1)},
	{name: "Redis's maxmemory", option: optionNamed(`(?:--|REDIS_|VALKEY_)(?i:max_?memory)`), amount: sizeIn(1), fills: true},
	{
		name: "Redis's configuration", program: programNamed(`(redis|valkey|keydb)(-server|-stack|-stack-server|-cluster)?`),
		configFile: regexp.MustCompile(`\.(conf|sh)\b`),
	},
	{
		name: "memcached's memory limit", program: programNamed(`memcached`), amount: sizeIn(MiB), fills: true, defaultValue: "64", ambiguous: true,
		option: regexp.MustCompile(`(?:\s-m\s*|--memory-limit[= ]|MEMCACHED_CACHE_SIZE=)["']?([^\s"']+)`),
	},
	{
		name: "PostgreSQL's shared_buffers", program: programNamed(`postgres|postgresql|postgis|pgvector|spilo(-\d+)?|timescaledb(-ha)?`),
		option: optionNamed(`(?i:\w*shared[-_]buffers)`), amount: sizeIn(8 << 10), fills: true, configFile: anyArguments,
	},
	{
		name: "InnoDB's buffer pool", program: programNamed(`mysql|mysqld|mariadb|mariadbd|percona-server`),
		option: optionNamed(`--innodb[-_]buffer[-_]pool[-_]size`), amount: sizeIn(1), fills: true, configFile: anyArguments,
	},
	{
		name: "MongoDB's cache", program: programNamed(`mongo|mongod|mongodb`),
		option: optionNamed(`--wiredTigerCacheSizeGB`), amount: sizeIn(GiB), fills: true, configFile: anyArguments,
	},
	{name: "Varnish's cache", option: regexp.MustCompile(`(?:malloc,|VARNISH_SIZE=)([^\s"',]+)`), amount: sizeIn(1), fills: true},
	// Many images take a size in a variable such as MEMORY or PHP_MEMORY_LIMIT. Only a value with a unit is taken to be one.
	{
		name: "a memory size in its environment", option: regexp.MustCompile(`[\s_]MEM(?:ORY)?(?:_LIMIT|_SIZE)?=(\d+[MmGg]i?[Bb]?)\b`),
		amount: sizeIn(1),
	},
}

// programNamed returns a pattern that matches a whole name, from alternatives that are separated by "|".
func programNamed(names string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + names + `)$`) }

// optionNamed returns a pattern that captures the value in "NAME=VALUE" or "NAME VALUE".
func optionNamed(name string) *regexp.Regexp {
	return regexp.MustCompile(name + `(?:\s*=\s*|\s+)["']?([^\s"']+)`)
}

// unreadValue stands for the value of a variable that comes from a ConfigMap or a Secret.
const unreadValue = "?"

// optionVariable matches the variables that hold a program's options, any of which may be about memory.
var optionVariable = regexp.MustCompile(`^(NODE_OPTIONS|REDIS_ARGS|(REDIS|VALKEY|MEMCACHED|POSTGRESQL)_EXTRA_FLAGS)$`)

// programMemory returns the memory settings in a container's arguments and environment.
func programMemory(c *corev1.Container) (settings []MemorySetting) {
	words := slices.Concat(c.Command, c.Args)
	programs := append(commandsIn(words), ImageName(c.Image))
	for _, variable := range c.Env {
		switch {
		case variable.ValueFrom == nil:
			words = append(words, variable.Name+"="+variable.Value)
		case optionVariable.MatchString(variable.Name):
			settings = append(settings, MemorySetting{Name: variable.Name})
		default:
			words = append(words, variable.Name+"="+unreadValue)
		}
	}
	if len(c.EnvFrom) > 0 {
		settings = append(settings, MemorySetting{Name: "the environment that envFrom sets"})
	}
	text := " " + strings.Join(words, " ")
	for _, option := range memoryOptions {
		if setting, found := option.find(programs, text); found {
			settings = append(settings, setting)
		}
	}
	return settings
}

// commandsIn returns the programs that a command line starts: its first word, and those that a shell runs for it.
func commandsIn(arguments []string) (programs []string) {
	words := strings.Fields(strings.Join(arguments, " "))
	for i, word := range words {
		if i == 0 || words[i-1] == "exec" || words[i-1] == "-c" || words[i-1] == "&&" {
			programs = append(programs, path.Base(word))
		}
	}
	return programs
}

// find looks for the option in text, which holds the arguments and the environment of a container that runs the
// programs. Which of several values wins depends on a start-up script, so the largest counts. A setting that is found
// with neither Bytes nor Fraction has an amount that cannot be read, as when it may be in a configuration file.
func (o *memoryOption) find(programs []string, text string) (setting MemorySetting, found bool) {
	runs := o.program != nil && slices.ContainsFunc(programs, o.program.MatchString)
	var values []string
	if o.option != nil && (runs || !o.ambiguous) {
		for _, match := range o.option.FindAllStringSubmatch(text, -1) {
			values = append(values, match[1])
		}
	}
	unread := MemorySetting{Name: o.name, Fills: o.fills}
	if len(values) == 0 && runs && o.defaultValue != "" {
		values = []string{o.defaultValue}
	}
	if len(values) == 0 {
		return unread, runs && o.configFile != nil && o.configFile.MatchString(text)
	}
	setting = unread
	for _, value := range values {
		if value == "off" || value == "0" { // Both mean that there is no bound.
			continue
		}
		amount := o.amount(value)
		if amount == (MemorySetting{}) {
			return unread, true
		}
		setting.Bytes = max(setting.Bytes, amount.Bytes)
		setting.Fraction = max(setting.Fraction, amount.Fraction)
	}
	return setting, setting != unread
}

// largestSetting is the most bytes that a setting counts for. It is far above any machine's memory, and keeps sums of
// settings from overflowing.
const largestSetting = 1 << 50

var sizeWithUnit = regexp.MustCompile(`^(\d{1,19}(?:\.\d+)?)([kmgt]?)(i?b?)$`)

// sizeIn returns a parser for a number with an optional unit, such as 3gb or 512MiB. A bare number is multiplied by
// unit. Every suffix is read as a power of 1024, which is never less than a program means by it.
func sizeIn(unit float64) func(string) MemorySetting {
	return func(value string) MemorySetting {
		match := sizeWithUnit.FindStringSubmatch(strings.ToLower(value))
		if match == nil {
			return MemorySetting{}
		}
		number, _ := strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
		switch {
		case match[2] != "":
			number *= math.Pow(1024, float64(1+strings.Index("kmgt", match[2])))
		case match[3] == "":
			number *= unit
		}
		return MemorySetting{Bytes: int64(min(number, largestSetting))}
	}
}

// hexBytes parses a number of bytes that is written in hexadecimal.
func hexBytes(value string) MemorySetting {
	bytes, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(value), "0x"), 16, 64)
	if err != nil {
		return MemorySetting{}
	}
	return MemorySetting{Bytes: int64(min(bytes, largestSetting))}
}

// percentIn returns a parser for a whole percentage that is written in the given base.
func percentIn(base int) func(string) MemorySetting {
	return func(value string) MemorySetting {
		percent, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(value), "0x"), base, 8)
		if err != nil {
			return MemorySetting{}
		}
		return MemorySetting{Fraction: min(1, float64(percent)/100)}
	}
}
