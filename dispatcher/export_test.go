package dispatcher

var ParseAnswer = parseAnswer
