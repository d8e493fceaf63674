-- Runs the step that was asked for. Each one is safe to repeat.

local reply = steps[request.step]()
if request.step ~= 'status' then save() end
return cjson.encode(reply)
