package msgfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	dateForm = regexp.MustCompile(`^[a-z0-9][a-z0-9 ,./-]*$`)
	datePart = regexp.MustCompile(`(\d+)(?:st|nd|rd|th)?|[a-z]+`)
)

// parseDate reads a date in lower case, and returns its midnight in UTC.
func parseDate(s string) (time.Time, error) {
	if !dateForm.MatchString(s) {
		return time.Time{}, errSpelling
	}
	var numbers []string
	var month time.Month
	var weekday string
	for _, part := range datePart.FindAllStringSubmatch(s, -1) {
		switch word := part[0]; {
		case part[1] != "" && len(part[1]) <= 4:
			numbers = append(numbers, part[1])
		case word == "of" || word == "at":
		case month == 0 && monthOf(word) != 0:
			month = monthOf(word)
		case weekday == "" && isWeekday(word):
			weekday = word
		default:
			return time.Time{}, errSpelling
		}
	}
	y, m, d, err := order(numbers, int(month))
	if err != nil {
		return time.Time{}, err
	}
	date := time.Date(y, time.Month(m), d, 0, 0, 0, 0, time.UTC)
	if int(date.Month()) != m || date.Day() != d {
		return date, errRange
	} else if weekday != "" && !abbreviates(weekday, date.Weekday()) {
		return date, fmt.Errorf("names the wrong day: %s is a %s", date.Format(time.DateOnly), date.Weekday())
	}
	return date, nil
}

// order says which number is which. The month is 0 unless it was given by name.
func order(numbers []string, month int) (y, m, d int, err error) {
	if month == 0 && len(numbers) != 3 || month != 0 && len(numbers) != 2 {
		return 0, 0, 0, errSpelling
	}
	first, second, last := numbers[0], numbers[1], numbers[len(numbers)-1]
	a, b := number(first), number(second)
	switch {
	case len(first) == 4 && month != 0:
		return a, month, b, nil
	case len(first) == 4:
		return a, b, number(last), nil
	case len(last) != 4:
		return 0, 0, 0, errors.New("needs a year of four digits; " + likeThis)
	case month != 0:
		return b, month, a, nil
	case a > 12 || a == b:
		return number(last), b, a, nil
	case b > 12 || a == 0 || b == 0:
		return number(last), a, b, nil
	}
	return 0, 0, 0, fmt.Errorf("may have the day or the month first; write %[1]s-%02[2]d-%02[3]d or %[1]s-%02[3]d-%02[2]d", last, a, b)
}

func monthOf(word string) time.Month {
	for m := time.January; m <= time.December; m++ {
		if abbreviates(word, m) {
			return m
		}
	}
	return 0
}

func isWeekday(word string) bool {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if abbreviates(word, d) {
			return true
		}
	}
	return false
}

func abbreviates(word string, name fmt.Stringer) bool {
	return len(word) >= 3 && strings.HasPrefix(strings.ToLower(name.String()), word)
}
