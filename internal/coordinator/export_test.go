package coordinator

var RepairedBefore = repairedBefore
